/** The GSM8K example on the real rows. test/long runs it with its own settings. */
import { join } from "node:path"
import { expect, it } from "vitest"
import { jsonLines, summaryOf, tiltyard } from "../support/cli.ts"
import { chatApi } from "../support/http.ts"
import { folderWith, gsm8k, needs, root } from "../support/machine.ts"

const task = join(root, "examples/gsm8k/task.ts")

it("scores the last number of the answer, with a working calculator", async () => {
  const row = JSON.stringify({ question: "Halve 2,400.", answer: "2400/2=<<2400/2=1200>>1200\n#### 1,200" })
  const cwd = folderWith({ "train-1.jsonl": row, "train-2.jsonl": row, "test.jsonl": row })
  const { url } = await chatApi([["calculator", '{"expression": "2400 / 2"}'], "Half of 2400 is 1200."])
  const engine = ["--engine", "openai", "--engine-url", url, "--model", "m"]
  const summary = await summaryOf(tiltyard(["eval", task, ...engine, "--json"], { cwd, env: { GSM8K: cwd } }))
  const [episode] = jsonLines((await tiltyard(["export", summary.run])).stdout)
  expect(episode).toMatchObject({ reward: 1, messages: [{}, {}, { role: "tool", content: "1200" }, {}] })
})

it("takes a step on the real rows", { timeout: 600_000 }, async (test) => {
  needs(test, "gsm8k")
  const small = "{ steps: 1, groups: 2, groupSize: 2, heldOutTasks: 2, topLayers: 2, warmStart: { steps: 1 } }"
  const words = ["train", task, "--config", "small.yaml", "--max-tokens", "48", "--json"]
  const summary = await summaryOf(tiltyard(words, { cwd: folderWith({ "small.yaml": small }), env: { GSM8K: gsm8k } }))
  expect(summary).toMatchObject({ steps: 1, episodes: 8, faults: { environment: 0, engine: 0, evaluator: 0 } })
})
