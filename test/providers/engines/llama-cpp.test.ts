/** A real llama.cpp server, on a random model of single bytes, which seldom writes UTF-8. test/long has SmolLM2. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { afterAll, expect, it, vi } from "vitest"
import { Settings } from "../../../core/run/settings.ts"
import { aligned } from "../../../providers/engines/llama-cpp.ts"
import { openEngine } from "../../../runtimes/engines.ts"
import { convert, EXACT, gaps, llamaServer } from "../../support/engines/llama-cpp.ts"
import { folderWith, needs, onPlatform } from "../../support/machine.ts"
import { byteTokenizer, END, playFile } from "../../support/scripted.ts"

vi.setConfig({ testTimeout: 600_000 })

const bytes = mkdtempSync(join(tmpdir(), "yard-gguf-"))
afterAll(() => rmSync(bytes, { recursive: true }))

const MAKE = `
import torch
from transformers import LlamaConfig, LlamaForCausalLM
folder = sys.argv[1]
torch.manual_seed(0)
sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
LlamaForCausalLM(LlamaConfig(vocab_size=258, max_position_embeddings=200_000, initializer_range=0.2, **sizes)).save_pretrained(folder)
to_gguf(folder, f"{folder}/bytes.gguf")`

let made = null
function make() {
  writeFileSync(join(bytes, "tokenizer.json"), JSON.stringify(byteTokenizer.tokenizer))
  writeFileSync(join(bytes, "tokenizer_config.json"), JSON.stringify(byteTokenizer.config))
  return convert(MAKE, bytes)
}

async function serve(test, ...flags) {
  needs(test, "llama")
  made ??= make()
  await made
  return llamaServer(join(bytes, "bytes.gguf"), "--parallel", "2", "--metrics", ...EXACT, ...flags)
}

const open = (engineUrl, model = bytes) => openEngine(Settings.parse({ engine: "llama.cpp", engineUrl, model }))
const turn = (more) => ({
  prompt: Int32Array.of(256, 97),
  temperature: 1,
  topP: 1,
  maxTokens: 40,
  stopIds: [END],
  seed: 0,
  ...more,
})

it("refuses a server that has another model's tokens", async (test) => {
  const url = await serve(test, "--ctx-size", "512")
  const { model, ...rest } = byteTokenizer.tokenizer
  const vocab = Object.fromEntries(Object.entries(model.vocab).map(([token, id]) => [token, id ^ 1]))
  const other = folderWith({
    "tokenizer.json": JSON.stringify({ ...rest, model: { ...model, vocab } }),
    "tokenizer_config.json": JSON.stringify(byteTokenizer.config),
  })
  await expect(onPlatform(open(url, other))).rejects.toThrow(/reads token ids otherwise/)
})

it("scores output that is not UTF-8, and leaves out only the log-probabilities that the server does", async (test) => {
  const url = await serve(test, "--ctx-size", "1024")
  const plain = {
    method: "POST",
    body: JSON.stringify({ prompt: [256, 97], n_predict: 40, seed: 0, ignore_eos: true }),
  }
  expect((await fetch(`${url}/completion`, plain)).status).toBe(500)

  const turns = await onPlatform(
    Effect.gen(function* () {
      const engine = yield* open(url)
      const { episodes } = yield* playFile({ limits: { tokens: 60 } }, engine, { samples: 8 })
      expect(episodes.map(({ reward, retried }) => [reward, retried])).toEqual(Array(8).fill([1, []]))
      const requests = Array.from({ length: 12 }, (_, seed) =>
        turn({ seed, temperature: seed % 2 ? 1 : 1.5, maxTokens: 150 }),
      )
      return yield* Effect.forEach(requests, (each) =>
        Effect.map(engine.generate(each), (given) => ({ ...each, ...given })),
      )
    }),
  )
  const [all, apart] = [turns.flatMap(({ logprobs }) => [...logprobs]), await gaps(bytes, turns)]
  expect(apart.length).toBeGreaterThan(all.length / 2)
  expect(apart.length).toBeLessThan(all.length)
  expect(Math.max(...apart)).toBeLessThan(2e-3)
})

it("stops at our ids, knows its context, refuses images, and ends an interrupted request", async (test) => {
  const url = await serve(test, "--ctx-size", "512")
  await onPlatform(
    Effect.gen(function* () {
      const { generate, contextLength } = yield* open(url)
      expect(contextLength).toBe(256)
      const { ids } = yield* generate(turn())
      expect((yield* generate(turn({ stopIds: [END, ids[5]] }))).ids).toEqual(ids.slice(0, ids.indexOf(ids[5]) + 1))
      const stops = { strings: ["unsent"], within: (some) => some.length > 5 }
      expect((yield* generate(turn({ stopIds: [], maxTokens: 250, stops }))).ids.length).toBeLessThanOrEqual(128)
      // The server stops at its own end token, which is here none of ours.
      const long = yield* Effect.forEach([1, 2, 3, 4, 5, 6], (seed) =>
        generate(turn({ stopIds: [], maxTokens: 250, seed, temperature: 5 })),
      )
      expect(long.map((each) => each.ids.length)).toEqual(Array(6).fill(250))
      expect(long.some((each) => each.ids.subarray(0, -1).includes(END))).toBe(true)

      expect(yield* generate(turn({ prompt: new Int32Array(300) }))).toBe(null)
      const media = [{ url: "data:image/png;base64,", start: 0, length: 1, placeholderIds: [256] }]
      expect((yield* Effect.flip(generate(turn({ media })))).message).toMatch(/takes no images/)
    }),
  )

  // With its end token banned, this one would go on for many minutes.
  const endless = await serve(test, "--ctx-size", "400000", "--logit-bias", `${END}-100`)
  await onPlatform(
    Effect.gen(function* () {
      const { generate, load } = yield* open(endless)
      const loadIs = (expected) =>
        Effect.promise(() => vi.waitFor(async () => expect(await Effect.runPromise(load)).toEqual(expected), 60_000))
      const requests = Effect.all(Array(3).fill(generate(turn({ stopIds: [], maxTokens: 190_000 }))), {
        concurrency: 3,
      })
      yield* Effect.raceFirst(requests, loadIs({ running: 2, waiting: 1 }))
      yield* loadIs({ running: 0, waiting: 0 })
    }),
  )
})

it("never gives a token another's log-probability, whichever entries are missing", async () => {
  const tokens = fc.array(fc.record({ id: fc.nat(3), reported: fc.boolean() }), { maxLength: 12 })
  const property = fc.property(tokens, (sampled) => {
    const entries = sampled.flatMap(({ id, reported }, at) => (reported ? { id, prob: 1 / (at + 2) } : []))
    const logprobs = aligned(
      sampled.map(({ id }) => id),
      entries,
    )
    for (const [at, value] of logprobs.entries()) {
      if (entries.length === sampled.length || !Number.isNaN(value)) expect(value).toBe(Math.log(1 / (at + 2)))
    }
  })
  await fc.assert(property, { seed: 1, numRuns: 500 })
})
