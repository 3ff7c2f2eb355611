/** Spans against each family's real processor, and sizes against Pillow. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as fc from "fast-check"
import { expect, it } from "vitest"
import { decodes, readImage } from "../../../core/episode/image.ts"
import { mediaMark, withPlaceholders } from "../../../core/episode/media.ts"
import { FAMILIES, visionOf } from "../../../core/episode/vision/vision.ts"
import { makeVocabulary } from "../../../core/episode/vocabulary.ts"
import { readTokenizerFiles, tokenizerFolder } from "../../../providers/engines/tokenizer-files.ts"
import { withVision } from "../../../providers/engines/vision-files.ts"
import { folderWith, onPlatform } from "../../support/machine.ts"
import { askVision } from "../../support/vision.ts"

const FULL_SIZES = {
  qwen2_5_vl: { min_pixels: 3136, max_pixels: 12_845_056 },
  qwen3_5: { size: { shortest_edge: 65_536, longest_edge: 16_777_216 } },
  gemma4: { max_soft_tokens: 280 },
  idefics3: { size: { longest_edge: 2048 }, max_image_size: { longest_edge: 512 } },
}

const PROCESSED = `
from tiltyard.local.vision import FAMILIES
result = {"families": sorted(FAMILIES), "ids": {}, "counts": {}}
for kind, folder in given["folders"].items():
    if kind in FAMILIES:
        build(kind, folder)
    processor = hf.AutoProcessor.from_pretrained(folder)
    def both(text, sizes):
        text = text.replace("#", placeholder_of(processor))
        ids = processor(text=[text], images=[Image.new("RGB", size) for size in sizes])["input_ids"][0]
        return {"ids": [int(each) for each in ids], "placeholders": processor.tokenizer.encode(text)}
    result["ids"][kind] = [both(*each) for each in given["cases"][: None if kind in FAMILIES else given["few"]]]
    if settings := given["full"].get(kind):
        images = processor.image_processor
        processor.image_processor = type(images).from_dict(images.to_dict() | settings)
        counted = processor._get_num_multimodal_tokens([size[::-1] for size in given["many"]])
        result["counts"][kind] = counted.num_image_tokens`

it("writes the ids that each family's processor writes, at every size and beside any text", {
  timeout: 600_000,
}, async () => {
  const side = (max) =>
    fc.oneof(
      fc.integer({ min: 1, max }),
      fc.integer({ min: 1, max: max / 14 }).map((n) => n * 14),
      fc.integer({ min: 1, max: max / 16 }).map((n) => n * 16),
    )
  const sizes = (max, numRuns) =>
    fc.sample(
      fc.tuple(side(max), side(max)).filter(([a, b]) => Math.max(a / b, b / a) <= 200),
      { seed: 1, numRuns },
    )
  const edges = [
    [1, 1],
    [3, 3],
    [200, 1],
    [4, 800],
    [42, 70],
    [80, 112],
    [1920, 1080],
  ]
  const texts = ["a\n#\nb", "##", "#\n#\n\n\nb#", "é # b", `a${"\n".repeat(30)}#${"\n".repeat(40)}`]
  const cases = [
    ...texts.map((text) => [text, edges.slice(3, 3 + text.split("#").length - 1)]),
    ...[...edges, ...(await sizes(896, 40))].map((size) => ["#", [size]]),
  ]
  const [folder, kinds, many] = [folderWith(), Object.keys(FAMILIES), await sizes(5600, 1500)]
  const folders = {
    ...Object.fromEntries(kinds.map((kind) => [kind, join(folder, kind)])),
    real: await onPlatform(tokenizerFolder("HuggingFaceTB/SmolVLM-256M-Instruct")),
  }
  const real = await askVision(PROCESSED, { folders, few: 8, cases, many, full: FULL_SIZES })
  expect(real.families).toEqual(kinds.toSorted())

  const image = ([width, height]) => ({ width, height, url: "" })
  for (const [kind, folder] of Object.entries(folders)) {
    const files = readTokenizerFiles(folder)
    const { vision } = withVision({}, folder, files)
    const vocabulary = makeVocabulary(files, [])
    for (const [index, theirs] of real.ids[kind].entries()) {
      const [text, sizes] = cases[index]
      const { ids, media } = vision.place(vocabulary.encode(text.replaceAll("#", mediaMark())), sizes.map(image))
      const ours = { ids: [...ids], placeholders: withPlaceholders(ids, media) }
      expect(ours, `${kind} ${JSON.stringify([text, sizes])}`).toEqual(theirs)
    }
    if (!FULL_SIZES[kind]) continue
    // As older models ship them, in a file of their own.
    const read = (name) => JSON.parse(readFileSync(join(folder, name), "utf8"))
    const [model, { image_processor, ...processor }] = [read("config.json"), read("processor_config.json")]
    const full = visionOf({ model, processor, preprocessor: { ...image_processor, ...FULL_SIZES[kind] } }, files)
    const count = (size) => full.place(Int32Array.of(-1), [image(size)]).ids.filter((id) => id === model.image_token_id)
    expect(
      many.map((size) => count(size).length),
      kind,
    ).toEqual(real.counts[kind])
  }
})

const ENCODED = `
from PIL import ImageOps
picture, turned = noise(90, 40), Image.Exif()
turned[0x0112] = 6
kinds = [("png", {}), ("gif", {}), ("webp", {}), ("webp", {"lossless": True}), ("jpeg", {}), ("jpeg", {"progressive": True})]
kinds += [("jpeg", {"exif": turned}), ("jpeg", {"comment": b"\\xff\\xda\\xff\\xd9"})]
urls = [data_url(picture, kind, **options) for kind, options in kinds]
urls += [data_url(noise(333, 211).convert(mode)) for mode in ("1", "L", "LA", "P", "RGBA", "I;16")]
result = [[url, ImageOps.exif_transpose(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))).size] for url in urls]`

it("reads a file's size as Pillow does, and notices when it is cut short", { timeout: 300_000 }, async () => {
  for (const [url, [width, height]] of await askVision(ENCODED, {})) {
    expect(readImage(url)).toMatchObject({ url, width, height })
    expect(await decodes(readImage(url))).toBe(true)
    const bytes = Buffer.from(url.split(",")[1], "base64")
    for (let length = 0; length < bytes.length; length += Math.ceil(bytes.length / 50))
      expect(readImage(bytes.subarray(0, length))).toBeTypeOf("string")
  }
})
