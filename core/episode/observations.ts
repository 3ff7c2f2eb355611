/** What the policy is shown of its calls' results: without secrets, and within the task's limits. */
import * as Effect from "effect/Effect"
import type { ToolImage, ToolResult } from "../task/functions.ts"
import type { Limits } from "../task/schema.ts"
import type { Redact } from "../task/secrets.ts"
import { DAMAGED, decodes, readImage } from "./image.ts"
import type { Content, Part } from "./messages.ts"
import { shortenAll } from "./tool-calls.ts"

/** How a model that takes images limits them. */
export interface Sight {
  /** The most times that one side may be longer than the other. */
  readonly mostAspect?: number | undefined
}

/** One serves one episode, whose images it counts. Without `sight`, the model takes text alone. */
export class Observer {
  readonly #limits: Limits
  readonly #redact: Redact
  readonly #sight: Sight | undefined
  #images = 0
  #bytes = 0

  constructor(limits: Limits, redact: Redact, sight: Sight | undefined) {
    this.#limits = limits
    this.#redact = redact
    this.#sight = sight
  }

  observe({ text, images = [], isError }: ToolResult): Effect.Effect<Content> {
    if (images.length === 0) return Effect.sync(() => this.#contentOf([text], [], isError))
    return Effect.promise(async () => {
      const { texts, kept } = await this.#place(text, images)
      return this.#contentOf(texts, kept, isError)
    })
  }

  /** The images that are shown, and the texts around them. */
  async #place(text: string, images: ReadonlyArray<ToolImage>) {
    const sees = this.#sight !== undefined && this.#limits.images > 0
    const kept: Array<Part> = []
    const texts: Array<string> = []
    let [before, rest] = ["", text]
    for (const { data, inPlaceOf } of images) {
      const at = inPlaceOf ? rest.indexOf(inPlaceOf) : -1
      const label = (at === -1 ? undefined : inPlaceOf) ?? ""
      before += at === -1 ? rest && `${rest}\n` : rest.slice(0, at)
      rest = at === -1 ? "" : rest.slice(at + label.length)
      const part: Part = sees ? await this.#admit(data) : { type: "text", text: label || "[image, not shown]" }
      if (part.type === "text") before += part.text
      else {
        texts.push(before)
        kept.push(part)
        before = ""
      }
    }
    return { texts: [...texts, before + rest], kept }
  }

  async #admit(data: Uint8Array | string): Promise<Part> {
    const limits = this.#limits
    const refuse = (why: string): Part => ({ type: "text", text: `[image, not shown: ${why}]` })
    if (this.#images >= limits.images) return refuse(`an episode may be shown ${limits.images} at most`)
    const image = readImage(data)
    if (typeof image === "string") return refuse(image)
    const { width, height, bytes, url } = image
    if (this.#bytes + bytes.length > limits.imageBytes)
      return refuse(`an episode may be shown ${limits.imageBytes} bytes of images at most`)
    if (Math.max(width / height, height / width) > (this.#sight?.mostAspect ?? Number.POSITIVE_INFINITY))
      return refuse(`at ${width}x${height} it is too narrow`)
    if (!(await decodes(image))) return refuse(DAMAGED)
    this.#images++
    this.#bytes += bytes.length
    return { type: "image_url", image_url: { url } }
  }

  #contentOf(texts: ReadonlyArray<string>, images: ReadonlyArray<Part>, isError = false): Content {
    // Secrets go first: shortening could cut one in two.
    const [first = "", ...others] = shortenAll(texts.map(this.#redact), this.#limits.observationCharacters)
    const opening = (isError ? "Error: " : "") + first
    if (images.length === 0) return opening
    return [opening, ...others].flatMap((text, index) => [
      ...(text ? [{ type: "text" as const, text }] : []),
      ...images.slice(index, index + 1),
    ])
  }
}
