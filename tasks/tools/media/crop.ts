/** Cuts a part out of an image, and sizes it as Qwen2.5-VL's processor would. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { Size } from "../../../core/episode/image.ts"
import { describe, environmentFault } from "../../../core/errors.ts"
import { resize } from "./bicubic.ts"
import { round } from "./python-values.ts"
import { refuse } from "./shelf.ts"
import { bytesOf, unusable } from "./sources.ts"

/** Left, top, right and bottom: in pixels, or as shares of the image if none is above 1. */
export type Box = readonly [number, number, number, number]

export const WHOLE: Box = [0, 0, 1, 1]

/** What VerlTool says of a box that holds no pixel. */
export const EMPTY = "division by zero"

export const PATCH = 28

interface Area {
  readonly minPixels: number
  readonly maxPixels: number
}

/** The box with a margin of a tenth of the image, or 600 pixels. The order of the arithmetic decides the last pixel. */
export function regionOf(box: Box, { width, height }: Size) {
  const shares = box.every((value) => value <= 1)
  const edge = (value: number, length: number, outwards: 1 | -1) => {
    const share = (shares ? value : value / length) + outwards * Math.min(0.1, 600 / length)
    return Math.trunc(Math.min(Math.max(0, share), 1) * length)
  }
  const [left, top] = [edge(box[0], width, -1), edge(box[1], height, -1)]
  const [right, bottom] = [edge(box[2], width, 1), edge(box[3], height, 1)]
  if (right < left) return Result.fail("Coordinate 'right' is less than 'left'")
  if (bottom < top) return Result.fail("Coordinate 'lower' is less than 'upper'")
  if (right === left || bottom === top) return Result.fail(EMPTY)
  return Result.succeed({ left, top, width: right - left, height: bottom - top })
}

/** Whole patches, as near to the shape as the bounds on the area allow. */
export function fitted({ width, height }: Size, { minPixels, maxPixels }: Area): Size {
  const sized = (patches: (pixels: number) => number) => ({
    width: Math.max(1, patches(width)) * PATCH,
    height: Math.max(1, patches(height)) * PATCH,
  })
  const near = sized((pixels) => round(pixels / PATCH))
  const shrink = Math.sqrt((height * width) / maxPixels)
  const grow = Math.sqrt(minPixels / (height * width))
  if (near.width * near.height > maxPixels) return sized((pixels) => Math.floor(pixels / shrink / PATCH))
  if (near.width * near.height < minPixels) return sized((pixels) => Math.ceil((pixels * grow) / PATCH))
  return near
}

export const loadSharp = Effect.tryPromise({
  try: async () => (await import("sharp")).default,
  catch: (error) => environmentFault(`The image library sharp cannot be loaded: ${describe(error)}`),
})

/** Pillow, like most trainers, takes no notice of a colour profile. */
const READING = { autoOrient: true, ignoreIcc: true, failOn: "error", limitInputPixels: 2 ** 26 } as const

export const crop = Effect.fnUntraced(function* (source: string, folder: string, box: Box, area: Area) {
  const sharp = yield* loadSharp
  const bytes = yield* bytesOf(source, folder)
  const decoding = <A>(work: () => Promise<A>) =>
    Effect.tryPromise({ try: work, catch: (error) => unusable(source, describe(error)) })
  const { autoOrient: shown } = yield* decoding(() => sharp(bytes, READING).metadata())
  const region = yield* Effect.mapError(Effect.fromResult(regionOf(box, shown)), refuse)
  const size = fitted(region, area)
  const part = yield* decoding(() =>
    sharp(bytes, READING).extract(region).flatten({ background: "white" }).toColourspace("srgb").raw().toBuffer(),
  )
  const pixels = yield* resize(part, region, size)
  const jpeg = yield* decoding(() =>
    sharp(pixels, { raw: { ...size, channels: 3 } })
      .jpeg({ quality: 75, optimiseCoding: false })
      .toBuffer(),
  )
  return { ...size, url: `data:image/jpeg;base64,${jpeg.toString("base64")}` }
})
