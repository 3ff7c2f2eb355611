/** What one family's processor writes for an image, worked out from the model's own settings and the image's size. */
import * as z from "zod"
import type { Size } from "../image.ts"

export interface Family {
  /** The ids that a model or an engine takes for part of an image, a video or a sound. */
  readonly reserved: ReadonlyArray<number>
  readonly placeholderIds: ReadonlyArray<number>
  span(size: Size): Array<number>
  /** Line breaks that the processor writes on both sides of the span. */
  readonly margin?: string
  readonly mostAspect?: number
}

export interface FamilyFiles {
  readonly model: unknown
  readonly processor: unknown
  readonly imageProcessor: unknown
  /** Throws when the tokenizer has no such added token. */
  idOf(token: string): number
  encode(text: string): Int32Array
}

export const Id = z.int().nonnegative()

/** Transformers writes `null` for a setting that is left to its default. */
export const countOr = (byDefault: number) =>
  z
    .int()
    .positive()
    .nullish()
    .transform((value) => value ?? byDefault)

export const Resizes = z.literal(true, "only a processor that resizes images is known").nullish()

export const repeat = (id: number, times: number): Array<number> => new Array<number>(times).fill(id)
