/** Takes images past a format, which knows only text: they go in as marks, and come out as spans. */
import type { Format } from "./formats/format.ts"
import { type Image, readImage } from "./image.ts"
import { mediaMark } from "./media.ts"
import { type Content, imagesIn, type PromptMessage, type ToolSchema, textOf } from "./messages.ts"
import type { Placed } from "./vision/vision.ts"

/** `encode` is given one text for each of `contents`. */
export function encodeWithImages(
  { vision }: Format,
  contents: ReadonlyArray<Content>,
  encode: (texts: Array<string>) => Int32Array,
): Placed {
  const urls = contents.flatMap(imagesIn)
  if (!vision && urls.length > 0) throw new Error("it holds an image, and this model or engine takes only text")
  const ids = encode(contents.map((content) => textOf(content, mediaMark)))
  return vision ? vision.place(ids, urls.map(imageAt)) : { ids, media: [] }
}

export function promptWithImages(
  format: Format,
  instruction: ReadonlyArray<PromptMessage>,
  tools: ReadonlyArray<ToolSchema>,
): Placed {
  // A template may move other messages, and images would then stand in each other's places.
  const other = instruction.find(({ role, content }) => role !== "user" && imagesIn(content).length > 0)
  if (other) throw new Error(`the instruction has an image in a message of the ${other.role}; put it in the user's`)
  const contents = instruction.map(({ content }) => content)
  return encodeWithImages(format, contents, (texts) =>
    format.prompt(
      instruction.map(({ role }, index) => ({ role, content: texts[index] ?? "" })),
      tools,
    ),
  )
}

function imageAt(url: string): Image {
  if (!url.startsWith("data:")) throw new Error("only the openai engine takes an image by its address; give a file")
  const image = readImage(url)
  if (typeof image === "string") throw new Error(`an image of the instruction cannot be used: ${image}`)
  return image
}
