/** TRL's `GRPOTrainer` learns the quickstart through the adapter. */
import { expect, it } from "vitest"
import { readLog, summaryOf, tiltyard } from "../support/cli.ts"
import { folderWith } from "../support/machine.ts"
import { pythonWith } from "../support/overlay.ts"

it("raises the held-out reward beyond the interval that it began in", async (test) => {
  const words = ["train", "--trainer", "trl", "--trainer-python", await pythonWith("trl"), "--out", "run", "--json"]
  const small = ["--steps", "8", "--groups", "5", "--", "--per_device_train_batch_size", "1"]
  const { run, heldOut, seconds } = await summaryOf(tiltyard([...words, ...small], { cwd: folderWith() }))
  const rewards = readLog(run, "steps").map(({ reward }) => reward)
  await test.annotate(JSON.stringify({ heldOut, rewards, seconds }))
  expect(heldOut.at(-1).mean).toBeGreaterThan(heldOut[0].high)
})
