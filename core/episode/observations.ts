/** What the policy is shown of its calls' results: without secrets, and within the task's limits. */
import * as Effect from "effect/Effect"
import type { ToolResult } from "../task/functions.ts"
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
export function makeObserver(limits: Limits, redact: Redact, sight: Sight | undefined) {
  const shown = { images: 0, bytes: 0 }

  async function admit(data: Uint8Array | string): Promise<Part> {
    const refuse = (why: string): Part => ({ type: "text", text: `[image, not shown: ${why}]` })
    if (shown.images >= limits.images) return refuse(`an episode may be shown ${limits.images} at most`)
    const image = readImage(data)
    if (typeof image === "string") return refuse(image)
    const { width, height, bytes, url } = image
    if (shown.bytes + bytes.length > limits.imageBytes)
      return refuse(`an episode may be shown ${limits.imageBytes} bytes of images at most`)
    if (Math.max(width / height, height / width) > (sight?.mostAspect ?? Number.POSITIVE_INFINITY))
      return refuse(`at ${width}x${height} it is too narrow`)
    if (!(await decodes(image))) return refuse(DAMAGED)
    shown.images++
    shown.bytes += bytes.length
    return { type: "image_url", image_url: { url } }
  }

  return Effect.fnUntraced(function* ({ text, images = [], isError }: ToolResult): Effect.fn.Return<Content> {
    const sees = sight !== undefined && limits.images > 0
    const kept: Array<Part> = []
    const texts: Array<string> = []
    let [before, rest] = ["", text]
    for (const { data, inPlaceOf } of images) {
      const at = inPlaceOf ? rest.indexOf(inPlaceOf) : -1
      const label = (at === -1 ? undefined : inPlaceOf) ?? ""
      before += at === -1 ? rest && `${rest}\n` : rest.slice(0, at)
      rest = at === -1 ? "" : rest.slice(at + label.length)
      const part: Part = sees
        ? yield* Effect.promise(() => admit(data))
        : { type: "text", text: label || "[image, not shown]" }
      if (part.type === "text") before += part.text
      else {
        texts.push(before)
        kept.push(part)
        before = ""
      }
    }
    // Secrets go first: shortening could cut one in two.
    const [first = "", ...others] = shortenAll([...texts, before + rest].map(redact), limits.observationCharacters)
    const opening = (isError ? "Error: " : "") + first
    if (kept.length === 0) return opening
    return [opening, ...others].flatMap((text, index) => [
      ...(text ? [{ type: "text" as const, text }] : []),
      ...kept.slice(index, index + 1),
    ])
  })
}
