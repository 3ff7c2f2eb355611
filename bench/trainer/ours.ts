/** Tiltyard's side: the quickstart's real `train`, which stands still between two steps while the peer takes one. */
import { mkdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { Progress } from "../../core/progress.ts"
import type { SettingsInput } from "../../core/run/settings.ts"
import { train } from "../../core/training/train.ts"
import { Trainer } from "../../core/training/trainer.ts"
import { installOnce } from "../../providers/host/installs.ts"
import { type Job, prepareJob } from "../../runtimes/input/prepare-job.ts"
import { openTraining, trainLocally } from "../../runtimes/jobs.ts"
import type { Update } from "./gradients.ts"

export interface Seconds {
  readonly sampling: number
  readonly update: number
}

export const quickstart = (value: SettingsInput) =>
  prepareJob("quickstart", { own: { value: { device: "cpu", ...value }, locate: () => "options" } })

export const readLog = <Line>(run: string, log: string): Array<Line> =>
  readFileSync(join(run, `${log}.jsonl`), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))

/** The folder of a run that ends after the warm start. Its one held-out episode records the tools. */
export const warmRun = Effect.gen(function* () {
  const { taskSet, settings } = yield* quickstart({})
  const recipe = [taskSet.template, settings.model, settings.warmStart, settings.topLayers]
  const folder = yield* installOnce({ kind: "bench-warm-start", recipe, what: "the quickstart's warm start" }, (into) =>
    Effect.flatMap(quickstart({ steps: 0, heldOutTasks: 1, out: join(into, "run") }), trainLocally),
  )
  return join(folder, "run")
})

/** After each step `between` is given the weights that it began with. All but the rollout counts as the update. */
export const trainInTurns = Effect.fnUntraced(function* (
  job: Job,
  scratch: string,
  between: (weights: string) => Promise<void>,
) {
  const folderOf = (version: number) => join(scratch, `version-${version}`)
  const weightsOf = (version: number) => join(folderOf(version), "weights.safetensors")
  const [updates, wholes, rollouts] = [[] as Update[], [] as number[], [] as number[]]
  let began = 0

  const pausing = (trainer: Trainer["Service"]): Trainer["Service"] => ({
    ...trainer,
    reinforce(batch, step, settings) {
      updates.push({ step, batch, weights: weightsOf(step - 1) })
      return trainer.reinforce(batch, step, settings)
    },
    publish: Effect.fnUntraced(function* (version, folder) {
      yield* trainer.publish(version, folder)
      if (version > 0) wholes.push((performance.now() - began) / 1000)
      mkdirSync(folderOf(version))
      yield* trainer.checkpoint(folderOf(version), version)
      if (version > 0) yield* Effect.promise(() => between(weightsOf(version - 1)))
      began = performance.now()
    }),
  })

  const taskSet = { ...job.taskSet, tasks: job.taskSet.tasks.filter(({ split }) => split === "train") }
  yield* train(taskSet, job.settings).pipe(
    Effect.updateService(Trainer, pausing),
    Effect.provideService(Progress, (event) => void (event.type === "step" && rollouts.push(event.rolloutSeconds))),
    Effect.provideContext(yield* openTraining(job)),
  )
  const seconds = rollouts.map((sampling, at): Seconds => ({ sampling, update: (wholes[at] ?? Number.NaN) - sampling }))
  return { seconds, updates }
}, Effect.scoped)
