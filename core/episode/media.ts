/** Where images stand among an episode's tokens. A video's frames are images. */
import { plainArray } from "./ledger.ts"

export interface Media {
  /** A `data:` URL, so that the engine and the trainer see the same bytes. */
  readonly url: string
  /** The span that the model's processor writes for it, counted from the prompt's first id. */
  readonly start: number
  readonly length: number
  /** What stands in that span's place before a processor has seen the image. */
  readonly placeholderIds: ReadonlyArray<number>
}

let mark: string | undefined

/** Stands for an image in the text that a format is given. No tool or row can know it. */
export function mediaMark(): string {
  // Not as the module loads, when workerd gives no random values.
  mark ??= `media${crypto.randomUUID().replaceAll("-", "")}`
  return mark
}

/** What a vocabulary encodes that mark as. It is replaced before it reaches a ledger. */
export const MEDIA_ID = -1

/** The prompt as a server takes it that expands placeholders itself. */
export function withPlaceholders(prompt: Int32Array, media: ReadonlyArray<Media> = []): Array<number> {
  if (media.length === 0) return plainArray(prompt)
  const pieces = media.flatMap(({ start, placeholderIds }, index) => {
    const before = media[index - 1]
    return [[...prompt.subarray(before ? before.start + before.length : 0, start)], placeholderIds]
  })
  const last = media.at(-1)
  return [...pieces.flat(), ...prompt.subarray(last ? last.start + last.length : 0)]
}
