/**
 * Steps an hour under each placement, for real: the quickstart's model, task and server, with tools slowed until a
 * rollout takes as long as an update. Every layer trains, or on a CPU sampling alone would outlast the update.
 * Give it a model that has had the quickstart's warm start, or it makes one. A second word names a file of settings.
 */
import { mkdirSync, mkdtempSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { Pool } from "../core/environment/pool.ts"
import { Progress } from "../core/progress.ts"
import type { StepRecord } from "../core/run/record.ts"
import type { SettingsInput } from "../core/run/settings.ts"
import { sum } from "../core/training/advantages.ts"
import { train } from "../core/training/train.ts"
import { openTerminal } from "../runtimes/cli/terminal.ts"
import { openTraining } from "../runtimes/jobs.ts"
import { platform } from "../runtimes/platform.ts"
import { prepareJob } from "../runtimes/prepare-job.ts"
import { printRow, printTitles } from "./table.ts"

/** Of each run. The first fills the caches, and under `async` the last has no rollout beside it. */
const COUNTED = 2
const CALLS_AN_EPISODE = 2

mkdirSync("runs", { recursive: true })
const folder = mkdtempSync(join("runs", "overlap-"))

/** The delay goes where a slow tool's would: between the agent's call and the server's reply. */
const slowed = (pool: Pool["Service"], seconds: number): Pool["Service"] => ({
  ...pool,
  lease: (...args) =>
    Effect.map(pool.lease(...args), (lease) => {
      const tools = [...lease.tools].map(
        ([name, tool]) => [name, { ...tool, turn: Effect.sleep(seconds * 1000) }] as const,
      )
      return { ...lease, tools: new Map(tools) }
    }),
})

const run = Effect.fnUntraced(function* (name: string, settings: SettingsInput, delay = 0) {
  const value = { ...settings, out: join(folder, name) }
  const job = yield* prepareJob("quickstart", { own: { value, locate: () => "options" }, config: process.argv[3] })
  const progress = yield* Progress
  const steps: Array<StepRecord> = []
  const taskSet = { ...job.taskSet, tasks: job.taskSet.tasks.filter(({ split }) => split === "train") }
  const { model } = yield* train(taskSet, job.settings).pipe(
    Effect.updateService(Pool, (pool) => slowed(pool, delay)),
    Effect.provideService(Progress, (event) => {
      if (event.type === "step") steps.push(event)
      progress(event)
    }),
    Effect.provideContext(yield* openTraining(job)),
  )
  const mean = (of: (step: StepRecord) => number) =>
    sum(steps.slice(1, 1 + COUNTED).map(of)) / Math.min(COUNTED, steps.length - 1)
  return {
    model,
    step: mean((each) => each.seconds),
    rollout: mean((each) => each.rolloutSeconds),
    update: mean((each) => each.updateSeconds),
  }
}, Effect.scoped)

const main = Effect.gen(function* () {
  const model = process.argv[2] ?? (yield* run("warm", { steps: 0 })).model
  const settings = { model, warmStart: { steps: 0 }, topLayers: 1000, environments: 128 }
  const plain = yield* run("plain", { ...settings, steps: 2 })
  const delay = Math.max(0, plain.update - plain.rollout) / CALLS_AN_EPISODE
  const colocated = yield* run("colocated", { ...settings, steps: 1 + COUNTED }, delay)
  const async = yield* run("async", { ...settings, steps: 2 + COUNTED, placement: "async" }, delay)

  printTitles(["Placement", "Delay a call", "Rollout", "Update", "Step", "Steps an hour", "Against colocated"])
  for (const [name, each, slept] of [
    ["colocated", plain, 0],
    ["colocated", colocated, delay],
    ["async", async, delay],
  ] as const) {
    const times = [slept, each.rollout, each.update, each.step].map((seconds) => `${seconds.toFixed(1)} s`)
    printRow([name, ...times, (3600 / each.step).toFixed(1), (colocated.step / each.step).toFixed(2)])
  }
})

await Effect.flatMap(openTerminal, ({ onProgress }) => Effect.provideService(main, Progress, onProgress)).pipe(
  Effect.scoped,
  Effect.provide(platform),
  Effect.runPromise,
)
