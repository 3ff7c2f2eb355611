/** Qwen2-VL and its successors: one token for each square of merged patches, at nearly the image's own size. */
import * as z from "zod"
import { countOr, type Family, type FamilyFiles, Id, Resizes, repeat } from "./family.ts"

const Model = z.object({
  image_token_id: Id,
  video_token_id: Id,
  vision_start_token_id: Id,
  vision_end_token_id: Id,
})

const Pixels = z.number().positive().nullish()

const Images = z.object({
  do_resize: Resizes,
  patch_size: countOr(14),
  merge_size: countOr(2),
  min_pixels: Pixels,
  max_pixels: Pixels,
  // These two are areas, whatever their names say.
  size: z.object({ shortest_edge: Pixels, longest_edge: Pixels }).nullish(),
})

/** Python's `round`, which takes a half to the even side. */
const round = (value: number): number => (value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value))

export function qwen(files: FamilyFiles): Family {
  const model = Model.parse(files.model)
  const images = Images.parse(files.imageProcessor)
  const { vision_start_token_id: open, image_token_id: patch, vision_end_token_id: close } = model
  const side = images.patch_size * images.merge_size
  const least = images.min_pixels ?? images.size?.shortest_edge ?? 56 * 56
  const most = images.max_pixels ?? images.size?.longest_edge ?? 28 * 28 * 1280

  return {
    reserved: Object.values(model),
    placeholderIds: [open, patch, close],
    mostAspect: 200,
    span({ width, height }) {
      const squares = (along: (pixels: number) => number) => along(width) * along(height)
      const shrink = Math.sqrt((height * width) / most)
      const grow = Math.sqrt(least / (height * width))
      let count = squares((pixels) => round(pixels / side))
      if (count * side ** 2 > most) count = squares((pixels) => Math.max(1, Math.floor(pixels / shrink / side)))
      else if (count * side ** 2 < least) count = squares((pixels) => Math.ceil((pixels * grow) / side))
      return [open, ...repeat(patch, count), close]
    },
  }
}
