/** The byte-level tokenizer, against Hugging Face's own in Rust, on each real vocabulary that it takes. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as fc from "fast-check"
import { describe, expect, it } from "vitest"
import { byteLevel } from "../../../core/episode/tokenizer/byte-level.ts"
import { tokenizerFolder } from "../../../providers/engines/tokenizer-files.ts"
import { onPlatform, root } from "../../support/machine.ts"
import { askPython, SMOL } from "../../support/python.ts"
import { familyOf } from "./formats/models.ts"

const FOLDERS = {
  qwen3: familyOf("qwen3").folder,
  "gpt-oss": familyOf("gptoss").folder,
  llama3: familyOf("llama3").folder,
  smollm2: () => onPlatform(tokenizerFolder(SMOL)),
}

const read = (folder) => JSON.parse(readFileSync(join(folder, "tokenizer.json"), "utf8"))

const PIECES = [
  ..."the The THE it's IT'S we'LL ſ 'ſ constructor __proto__ toString 0 12 2026 ²³ ٣٤ ½ . ... /* */ -> _ é e\u0301 ß İ".split(
    " ",
  ),
  ..."你好 こんにちは 한국어 مرحبا नमस्ते 😀 👩‍👩‍👧 <think> <| |> <|im_end|> <|endoftext|> <|eot_id|> <|end|>".split(" "),
  ..." |  |\n|\r\n|\n\n|\t|\0|\x04|\x1c|\x7f|\x85|\xa0|\xad|\u2028|\u3000|\ufeff|\ufffd|\u{f0000}".split("|"),
]

const piece = fc.oneof({ weight: 6, arbitrary: fc.constantFrom(...PIECES) }, fc.string({ maxLength: 6 }))
const texts = [
  ...(await fc.sample(fc.array(piece, { size: "medium" }), { seed: 1, numRuns: 1500 })).map((pieces) =>
    pieces.join(""),
  ),
  ...["README.md", "core/episode/ledger.ts"].map((file) => readFileSync(join(root, file), "utf8")),
  ...["a", " ", "=", "ab", "語"].map((piece) => piece.repeat(20_001)),
]

const RUST = `
from tokenizers import Tokenizer
file = json.load(open(given["file"], encoding="utf-8"))
for step in file["pre_tokenizer"]["pretokenizers"]:
    if step["type"] == "Digits":  # docs/formats.md has this difference.
        step.update(type="Split", pattern={"Regex": "[0-9]"}, behavior="Isolated", invert=False)
tokenizer = Tokenizer.from_str(json.dumps(file))
result = {
    "ids": [tokenizer.encode(text, add_special_tokens=False).ids for text in given["texts"]],
    "texts": [tokenizer.decode(ids, skip_special_tokens=False) for ids in given["ids"]],
}`

describe("the byte-level tokenizer", () => {
  it.each(Object.keys(FOLDERS))(
    "gives the ids and the text that Rust's does, for %s",
    { timeout: 240_000 },
    async (name) => {
      const folder = await FOLDERS[name]()
      const tokenizer = byteLevel(read(folder))
      // Any ids may be sampled: half a character, or one past the vocabulary.
      const id = fc.oneof(fc.nat(300), fc.nat(49_000), fc.nat(210_000))
      const ids = await fc.sample(fc.array(id, { size: "medium" }), { seed: 2, numRuns: 500 })
      const rust = await askPython(RUST, { file: join(folder, "tokenizer.json"), texts, ids })

      const differing = texts.filter((text, at) => tokenizer.encode(text).join() !== rust.ids[at].join())
      expect(differing.toSorted((a, b) => a.length - b.length).slice(0, 3)).toEqual([])
      expect(ids.map((each) => tokenizer.decode(Int32Array.from(each)))).toEqual(rust.texts)
    },
  )

  it("leaves a file with any option that it does not know to the library", async () => {
    const whole = read(await FOLDERS.smollm2())
    const file = { ...whole, model: { ...whole.model, merges: whole.model.merges.slice(0, 10) } }
    const [token] = file.added_tokens
    const changes = [
      { normalizer: { type: "NFKC" } },
      { normalizer: { type: "NFC" }, added_tokens: [{ ...token, normalized: true }] },
      { added_tokens: [{ ...token, rstrip: true }] },
      { pre_tokenizer: { type: "ByteLevel", add_prefix_space: true } },
      {
        pre_tokenizer: {
          type: "Sequence",
          pretokenizers: [{ type: "Whitespace" }, ...file.pre_tokenizer.pretokenizers],
        },
      },
      { decoder: { type: "Fuse" } },
      ...[{ byte_fallback: true }, { dropout: 0.1 }, { unk_token: "a" }, { merges: ["no such"] }].map((change) => ({
        model: { ...file.model, ...change },
      })),
    ]
    expect(byteLevel(file)).toBeDefined()
    expect(changes.filter((change) => byteLevel({ ...file, ...change }))).toEqual([])
  })
})
