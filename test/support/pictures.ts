/** PNG files of one colour, and a model that sees them through a tokenizer of single bytes. */
import { crc32, deflateSync } from "node:zlib"
import { visionOf } from "../../core/episode/vision/vision.ts"
import { hermes } from "../../core/index.ts"
import { byteTokenizer } from "./scripted.ts"

function chunk(name, data) {
  const bytes = Buffer.concat([Buffer.alloc(4), Buffer.from(name), data, Buffer.alloc(4)])
  bytes.writeUInt32BE(data.length)
  bytes.writeUInt32BE(crc32(bytes.subarray(4, -4)), bytes.length - 4)
  return bytes
}

/** `rows` and `filter` can make it wrong in ways that no checksum shows. */
export function png(width, height, colour = [200, 30, 30], { rows = height, filter = 0 } = {}) {
  const header = Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, 8, 2, 0, 0, 0])
  header.writeUInt32BE(width)
  header.writeUInt32BE(height, 4)
  const row = Buffer.concat([Buffer.of(filter), Buffer.alloc(width * 3, Buffer.from(colour))])
  const pixels = deflateSync(Buffer.alloc(row.length * rows, row))
  const chunks = [chunk("IHDR", header), chunk("IDAT", pixels), chunk("IEND", Buffer.alloc(0))]
  return Buffer.concat([Buffer.from("\x89PNG\r\n\x1a\n", "latin1"), ...chunks])
}

export const urlOf = (bytes) => `data:image/png;base64,${bytes.toString("base64")}`

export const [OPEN, CLOSE, PATCH, VIDEO] = [258, 259, 260, 261]
export const SPELLINGS = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]

/** Qwen2.5-VL's rules. The last token is not marked special, so no format would guard it. */
export function seeingFormat(model_type = "qwen2_5_vl") {
  const added = SPELLINGS.map((content, at) => ({ id: OPEN + at, content, special: at < 3 }))
  const { tokenizer, config } = byteTokenizer
  const files = { config, tokenizer: { ...tokenizer, added_tokens: [...tokenizer.added_tokens, ...added] } }
  const ids = { vision_start_token_id: OPEN, vision_end_token_id: CLOSE, image_token_id: PATCH, video_token_id: VIDEO }
  const vision = visionOf({ model: { model_type, vision_config: {}, ...ids }, preprocessor: {} }, files)
  return { ...hermes(files), vision }
}
