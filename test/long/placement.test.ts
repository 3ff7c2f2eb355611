/** The whole quickstart under each placement. The colocated run is also killed five times. */
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { expect, it } from "vitest"
import { deriveSeed } from "../../core/random.ts"
import { killedOften, onceSaid, readLog, summaryOf, tiltyard } from "../support/cli.ts"
import { folderWith } from "../support/machine.ts"

it("async ends within 0.10 of colocated, and a run killed at five random moments has each step once", async (test) => {
  const folder = folderWith()
  const kills = [1, 3, 5, 7, 9].map((step) => ({ step, seconds: deriveSeed("kill", step) % 40 }))
  const moments = kills.map(({ step, seconds }) => async (output) => {
    await onceSaid(`step ${step}/12:`, 3_600_000)(output)
    await setTimeout(seconds * 1000)
  })
  // Side by side, so a thread each.
  const options = { env: { OMP_NUM_THREADS: "1" } }
  const runs = await Promise.all([
    killedOften(["train", "--out", join(folder, "colocated")], moments, options),
    summaryOf(tiltyard(["train", "--placement", "async", "--out", join(folder, "async"), "--json"], options)),
  ])
  const staleness = runs.map(({ run }) => readLog(run, "steps").map((step) => step.staleness))
  await test.annotate(JSON.stringify({ kills, staleness, heldOut: runs.map(({ heldOut }) => heldOut) }))

  for (const { run } of runs) {
    expect(readLog(run, "steps").map(({ step }) => step)).toEqual(Array.from({ length: 12 }, (_, at) => at + 1))
    const ids = readLog(run, "episodes").map(({ id }) => id)
    expect([ids.length, new Set(ids).size]).toEqual(Array(2).fill(12 * 64 + 2 * 108))
  }
  expect(staleness.map((each) => Math.max(...each))).toEqual([0, 1])
  const [colocated, async] = runs.map(({ heldOut }) => heldOut.at(-1).mean)
  expect(async).toBeGreaterThanOrEqual(colocated - 0.1)
})
