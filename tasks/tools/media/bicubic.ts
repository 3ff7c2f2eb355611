/** Pillow's bicubic resizing of RGB pixels, to the bit. When sharp enlarges, it shifts the image by half a pixel. */
import * as Effect from "effect/Effect"
import type { Size } from "../../../core/episode/image.ts"

/** Weights are whole numbers, with this many bits after the point. */
const BITS = 22

/** Pixels between two chances for other work. */
const STINT = 2 ** 17

const cubic = (x: number): number =>
  x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0

function weightsAt(at: number, from: number, to: number) {
  const stretch = Math.max(from / to, 1)
  const centre = (at + 0.5) * (from / to)
  const first = Math.max(0, Math.trunc(centre - 2 * stretch + 0.5))
  const length = Math.min(from, Math.trunc(centre + 2 * stretch + 0.5)) - first
  const raw = Array.from({ length }, (_, step) => cubic(Math.abs((step + first - centre + 0.5) * (1 / stretch))))
  const sum = raw.reduce((sum, weight) => sum + weight, 0)
  return { first, weights: Int32Array.from(raw, (weight) => (weight / sum) * 2 ** BITS + (weight < 0 ? -0.5 : 0.5)) }
}

function fillColumn(
  pixels: Uint8Array | Uint8ClampedArray,
  { width, height }: Size,
  at: number,
  row: Uint8ClampedArray,
  to: number,
) {
  const { first, weights } = weightsAt(at, width, to)
  for (let y = 0; y < height; y++) {
    let red = 1 << (BITS - 1)
    let green = red
    let blue = red
    for (let step = 0, source = (y * width + first) * 3; step < weights.length; step++, source += 3) {
      const weight = weights[step] ?? 0
      red += (pixels[source] ?? 0) * weight
      green += (pixels[source + 1] ?? 0) * weight
      blue += (pixels[source + 2] ?? 0) * weight
    }
    row[3 * y] = red >> BITS
    row[3 * y + 1] = green >> BITS
    row[3 * y + 2] = blue >> BITS
  }
}

/** Gives it a new width, and writes its columns as rows, so that doing it twice resizes both ways. */
const across = Effect.fnUntraced(function* (pixels: Uint8Array | Uint8ClampedArray, size: Size, to: number) {
  const turned = new Uint8ClampedArray(to * size.height * 3)
  const columns = Math.ceil(STINT / size.height / Math.max(size.width / to, 1))
  for (let at = 0; at < to; at++) {
    fillColumn(pixels, size, at, turned.subarray(at * size.height * 3), to)
    if ((at + 1) % columns === 0) yield* Effect.yieldNow
  }
  return turned
})

export const resize = (pixels: Uint8Array, from: Size, to: Size): Effect.Effect<Uint8ClampedArray> =>
  Effect.flatMap(across(pixels, from, to.width), (turned) =>
    across(turned, { width: from.height, height: to.width }, to.height),
  )
