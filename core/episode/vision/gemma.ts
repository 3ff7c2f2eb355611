/** Gemma 3 gives every image the same tokens. Gemma 4 scales an image to a budget of tokens, keeping its shape. */
import * as z from "zod"
import { countOr, type Family, type FamilyFiles, Id, Resizes, repeat } from "./family.ts"

const Model3 = z.object({ boi_token_index: Id, image_token_index: Id, eoi_token_index: Id })
const Processor3 = z.object({ image_seq_length: countOr(256) })
const Images3 = z.object({ do_pan_and_scan: z.literal(false, "pan and scan is not supported").nullish() })

export function gemma3(files: FamilyFiles): Family {
  const { boi_token_index: open, image_token_index: patch, eoi_token_index: close } = Model3.parse(files.model)
  const { image_seq_length: count } = Processor3.parse(files.processor)
  Images3.parse(files.imageProcessor)
  return {
    reserved: [open, patch, close],
    placeholderIds: [open],
    margin: "\n\n",
    span: () => [open, ...repeat(patch, count), close],
  }
}

const Model4 = z.object({
  boi_token_id: Id,
  image_token_id: Id,
  eoi_token_id: Id,
  video_token_id: Id.nullish(),
  boa_token_id: Id.nullish(),
  audio_token_id: Id.nullish(),
  eoa_token_index: Id.nullish(),
})

const Images4 = z.object({
  do_resize: Resizes,
  patch_size: countOr(16),
  pooling_kernel_size: countOr(3),
  max_soft_tokens: countOr(280),
})

export function gemma4(files: FamilyFiles): Family {
  const model = Model4.parse(files.model)
  const { patch_size, pooling_kernel_size, max_soft_tokens: budget } = Images4.parse(files.imageProcessor)
  const side = patch_size * pooling_kernel_size
  return {
    reserved: Object.values(model).filter((id) => typeof id === "number"),
    placeholderIds: [model.image_token_id],
    span({ width, height }) {
      const scale = Math.sqrt((budget * side ** 2) / (height * width))
      const along = (pixels: number) => Math.floor((scale * pixels) / side)
      // A strip that is thinner than one token gets one row of them.
      const strip = Math.min(Math.floor(Math.max(width / height, height / width)), budget)
      const count = along(width) * along(height) || strip
      return [model.boi_token_id, ...repeat(model.image_token_id, count), model.eoi_token_id]
    },
  }
}
