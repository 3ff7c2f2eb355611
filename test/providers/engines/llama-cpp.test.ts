/** A real llama.cpp server: on SmolLM2, and on a random model of single bytes, which seldom writes UTF-8. */
import { execFileSync } from "node:child_process"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { afterAll, expect, it, vi } from "vitest"
import { Settings } from "../../../core/run/settings.ts"
import { aligned } from "../../../providers/engines/llama-cpp.ts"
import { openEngine } from "../../../runtimes/engines.ts"
import { readLog, start, summaryOf, tiltyard } from "../../support/cli.ts"
import { folderWith, needs, onPlatform, root } from "../../support/machine.ts"
import { pythonWith } from "../../support/overlay.ts"
import { askPython, SMOL } from "../../support/python.ts"
import { byteTokenizer, END, playFile } from "../../support/scripted.ts"

vi.setConfig({ testTimeout: 600_000 })

const bytes = mkdtempSync(join(tmpdir(), "yard-gguf-"))
afterAll(() => rmSync(bytes, { recursive: true }))

const CONVERT = `
import sys, torch
from huggingface_hub import snapshot_download
from transformers import LlamaConfig, LlamaForCausalLM
from to_gguf import to_gguf
name, folder = sys.argv[1:]
torch.manual_seed(0)
sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
LlamaForCausalLM(LlamaConfig(vocab_size=258, max_position_embeddings=200_000, initializer_range=0.2, **sizes)).save_pretrained(folder)
to_gguf(folder, f"{folder}/bytes.gguf")
to_gguf(snapshot_download(name, allow_patterns=["config.json", "tokenizer*", "model.safetensors"]), f"{folder}/smol.gguf")`

let converted = null
async function convert() {
  writeFileSync(join(bytes, "tokenizer.json"), JSON.stringify(byteTokenizer.tokenizer))
  writeFileSync(join(bytes, "tokenizer_config.json"), JSON.stringify(byteTokenizer.config))
  const options = { cwd: join(root, "test/support/engines"), stdio: "pipe" }
  execFileSync(await pythonWith("gguf"), ["-B", "-c", CONVERT, SMOL, bytes], options)
}

async function serve(test, name, ...flags) {
  needs(test, "llama")
  converted ??= convert()
  await converted
  const exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
  const where = ["--model", join(bytes, `${name}.gguf`), "--host", "127.0.0.1", "--port", "0"]
  const { output } = start([
    "llama-server",
    ...where,
    "--threads",
    "1",
    "--parallel",
    "2",
    "--metrics",
    ...exact,
    ...flags,
  ])
  const listening = () => /listening on (http\S+)/.exec(output.stderr)?.[1] ?? expect.fail(output.stderr)
  return vi.waitFor(listening, { timeout: 120_000, interval: 50 })
}

const SCORE = `
import torch
from transformers import AutoModelForCausalLM
model = AutoModelForCausalLM.from_pretrained(given["model"], dtype=torch.float32)
result = []
for prompt, ids, temperature in given["rows"]:
    with torch.no_grad():
        logits = model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1]
    result.append((logits / temperature).log_softmax(-1)[range(len(ids)), ids].tolist())`

/** How far each log-probability that the engine gave is from transformers'. */
async function gaps(model, turns) {
  const rows = turns.map(({ prompt, ids, temperature }) => [[...prompt], [...ids], temperature])
  const expected = await askPython(SCORE, { model, rows })
  return turns.flatMap(({ logprobs }, row) =>
    [...logprobs].flatMap((value, at) => (Number.isFinite(value) ? Math.abs(value - expected[row][at]) : [])),
  )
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

it("plays episodes of SmolLM2, with the log-probabilities that transformers gives", async (test) => {
  const url = await serve(test, "smol", "--ctx-size", "1024")
  const cwd = folderWith({
    "task.yaml": `dataset: rows.jsonl
instruction: What is the capital of {{country}}?
evaluators: [{ type: answer, equals: "The capital of {{country}} is {{city}}." }]`,
    "rows.jsonl": '{"country": "France", "city": "Paris"}\n{"country": "Italy", "city": "Rome"}\n',
  })
  const flags = [
    "--engine",
    "llama.cpp",
    "--engine-url",
    url,
    "--model",
    SMOL,
    "--temperature",
    "0.7",
    "--samples",
    "2",
  ]
  const args = ["eval", "task.yaml", ...flags, "--max-tokens", "24", "--sandbox", "process", "--out", "run", "--json"]
  expect(await summaryOf(tiltyard(args, { cwd }))).toMatchObject({ episodes: 4, faults: { engine: 0 } })

  const episodes = readLog(join(cwd, "run"), "episodes")
  expect(episodes).toContainEqual(expect.objectContaining({ stop: "answered", reward: 1 }))
  const turns = episodes.map(({ sequences: [{ promptIds: prompt, responseIds: ids, logprobs }] }) => ({
    prompt,
    ids,
    logprobs,
    temperature: 0.7,
  }))
  const apart = await gaps(SMOL, turns)
  expect(apart).toHaveLength(turns.flatMap(({ ids }) => ids).length)
  expect(Math.max(...apart)).toBeLessThan(2e-3)

  await expect(onPlatform(open(url))).rejects.toThrow(/reads token ids otherwise/)
})

it("scores output that is not UTF-8, and leaves out only the log-probabilities that the server does", async (test) => {
  const url = await serve(test, "bytes", "--ctx-size", "1024")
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
  const url = await serve(test, "bytes", "--ctx-size", "512")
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
  const endless = await serve(test, "bytes", "--ctx-size", "400000", "--logit-bias", `${END}-100`)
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
