/** SmolVLM and Idefics3: an image is a grid of labelled tiles, and then the whole of it as one more tile. */
import * as z from "zod"
import type { Size } from "../image.ts"
import { countOr, type Family, type FamilyFiles, Resizes } from "./family.ts"

const FENCE = "<fake_token_around_image>"
const PATCH = "<image>"
const LONGEST = 4096

const edgeOr = (byDefault: number) =>
  z
    .object({ longest_edge: z.int().positive().max(LONGEST) })
    .nullish()
    .transform((size) => size?.longest_edge ?? byDefault)

const Processor = z.object({ image_seq_len: countOr(169) })

const Images = z.object({
  do_resize: Resizes,
  do_image_splitting: z.boolean().nullish(),
  size: edgeOr(4 * 364),
  max_image_size: edgeOr(364),
})

export function idefics(files: FamilyFiles): Family {
  const patches = PATCH.repeat(Processor.parse(files.processor).image_seq_len)
  const { do_image_splitting: splits, size: edge, max_image_size: tile } = Images.parse(files.imageProcessor)

  /** The image is resized twice: its longer side to `edge` with the other even, and then both to whole tiles. */
  function grid(size: Size): Size {
    const resize = ({ width, height }: Size, long: number, adjust: (short: number) => number): Size =>
      width >= height
        ? { width: long, height: adjust(Math.trunc(long / (width / height))) }
        : { width: adjust(Math.trunc(long * (width / height))), height: long }
    const scaled = resize(size, edge, (short) => Math.max(1, short + (short % 2)))
    const toTiles = (pixels: number) => Math.ceil(pixels / tile) * tile
    const tiled = resize(scaled, toTiles(Math.max(scaled.width, scaled.height)), toTiles)
    return { width: tiled.width / tile, height: tiled.height / tile }
  }

  return {
    reserved: [files.idOf(FENCE), files.idOf(PATCH)],
    placeholderIds: [files.idOf(PATCH)],
    span(size) {
      const { width, height } = splits === false ? { width: 1, height: 1 } : grid(size)
      const row = (at: number) =>
        Array.from({ length: width }, (_, column) => `${FENCE}<row_${at + 1}_col_${column + 1}>${patches}`).join("")
      const tiles = width * height > 1 ? `${Array.from({ length: height }, (_, at) => row(at)).join("\n")}\n\n` : ""
      return [...files.encode(`${tiles}${FENCE}<global-img>${patches}${FENCE}`)]
    },
  }
}
