/**
 * Steps an hour under each placement, for real: the quickstart's model, task and server, with tools slowed until a
 * rollout takes as long as an update. All weights train, since on a CPU sampling alone outlasts LoRA's update.
 */
import { mkdirSync, mkdtempSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { Pool } from "../core/environment/pool.ts"
import { Progress } from "../core/progress.ts"
import type { StepRecord } from "../core/run/record.ts"
import type { SettingsInput } from "../core/run/settings.ts"
import { sum } from "../core/sum.ts"
import { train } from "../core/training/train.ts"
import { openTraining } from "../runtimes/jobs.ts"
import { platform } from "../runtimes/platform.ts"
import { inTerminal, quickstartWith } from "./quickstart.ts"
import { publish, table } from "./report.ts"

const CALLS_AN_EPISODE = 2
/** Steps of the colocated run that find the delay, and steps that are then counted. */
const [FITTING, COUNTED] = [2, 2]

mkdirSync("runs", { recursive: true })
const folder = mkdtempSync(join("runs", "overlap-"))
let delay = 0

/** Each of the agent's calls waits before it is sent, as for a rate limit. */
const slowed = (pool: Pool["Service"]): Pool["Service"] => ({
  ...pool,
  lease: (...args) =>
    Effect.map(pool.lease(...args), (lease) => {
      const turn = Effect.suspend(() => Effect.sleep(delay * 1000))
      return { ...lease, tools: new Map([...lease.tools].map(([name, tool]) => [name, { ...tool, turn }])) }
    }),
})

const run = Effect.fnUntraced(function* (name: string, settings: SettingsInput, onStep?: (step: StepRecord) => void) {
  const job = yield* quickstartWith({ ...settings, out: join(folder, name) })
  const progress = yield* Progress
  const steps: Array<StepRecord> = []
  const taskSet = { ...job.taskSet, tasks: job.taskSet.tasks.filter(({ split }) => split === "train") }
  const { model } = yield* train(taskSet, job.settings).pipe(
    Effect.updateService(Pool, slowed),
    Effect.provideService(Progress, (event) => {
      if (event.type === "step" && steps.push(event)) onStep?.(event)
      progress(event)
    }),
    Effect.provideContext(yield* openTraining(job)),
  )
  return { model, steps }
}, Effect.scoped)

function fitDelay({ step, updateSeconds, rolloutSeconds }: StepRecord): void {
  if (step <= FITTING) delay = Math.max(0, delay + (updateSeconds - rolloutSeconds) / CALLS_AN_EPISODE)
}

const main = Effect.gen(function* () {
  const { model } = yield* run("warm", { steps: 0 })
  const inFull = { model, loraRank: 0, topLayers: 1000, learningRate: 2e-6, warmStart: { steps: 0 } }
  const settings = { ...inFull, steps: FITTING + COUNTED, checkpointEvery: 100, environments: 128 }
  const colocated = (yield* run("colocated", settings, fitDelay)).steps.slice(FITTING)
  // The first step fills the pipeline, and the last has no rollout beside it.
  const async = (yield* run("async", { ...settings, steps: COUNTED + 2, placement: "async" })).steps.slice(1, -1)

  const mean = (steps: Array<StepRecord>, of: "rolloutSeconds" | "updateSeconds" | "seconds") =>
    sum(steps.map((step) => step[of])) / steps.length
  const rows = Object.entries({ colocated, async }).map(([name, steps]) => {
    const whole = mean(steps, "seconds")
    const times = [delay, mean(steps, "rolloutSeconds"), mean(steps, "updateSeconds"), whole]
    const against = mean(colocated, "seconds") / whole
    return [name, ...times.map((each) => `${each.toFixed(1)} s`), (3600 / whole).toFixed(1), against.toFixed(2)]
  })
  const titles = ["Placement", "Delay a call", "Rollout", "Update", "Step", "Steps an hour", "Against colocated"]
  publish("overlap", table(titles, rows))
})

await Effect.runPromise(Effect.provide(inTerminal(main), platform))
