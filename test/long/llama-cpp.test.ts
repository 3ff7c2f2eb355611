import { join } from "node:path"
import { expect, it } from "vitest"
import { readLog, summaryOf, tiltyard } from "../support/cli.ts"
import { convertFromHub, EXACT, gaps, llamaServer } from "../support/engines/llama-cpp.ts"
import { folderWith, needs } from "../support/machine.ts"
import { SMOL } from "../support/python.ts"

it("plays episodes of SmolLM2, with the log-probabilities that transformers gives", async (test) => {
  needs(test, "llama")
  const file = join(folderWith(), "smol.gguf")
  await convertFromHub(SMOL, file)
  const url = await llamaServer(file, "--parallel", "2", "--ctx-size", "1024", ...EXACT)
  const cwd = folderWith({
    "task.yaml": `dataset: rows.jsonl
instruction: What is the capital of {{country}}?
evaluators: [{ type: answer, equals: "The capital of {{country}} is {{city}}." }]`,
    "rows.jsonl": '{"country": "France", "city": "Paris"}\n{"country": "Italy", "city": "Rome"}\n',
  })
  const flags = `--engine llama.cpp --engine-url ${url} --model ${SMOL} --temperature 0.7 --samples 2`.split(" ")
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
})
