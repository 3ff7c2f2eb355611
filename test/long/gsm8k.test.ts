import { join } from "node:path"
import { expect, it } from "vitest"
import { summaryOf, tiltyard } from "../support/cli.ts"
import { folderWith, gsm8k, needs } from "../support/machine.ts"

it("trains on GSM8K with a calculator", async (test) => {
  needs(test, "gsm8k")
  const [task, settings] = ["task.ts", "settings.yaml"].map((name) => join("examples/gsm8k", name))
  const words = ["train", task, "--config", settings, "--out", join(folderWith(), "run"), "--json"]
  const summary = await summaryOf(tiltyard(words, { env: { GSM8K: gsm8k } }))
  await test.annotate(JSON.stringify(summary))
  expect(summary.updates).toBeGreaterThan(0)
  expect(summary.faults).toEqual({ environment: 0, engine: 0, evaluator: 0 })
})
