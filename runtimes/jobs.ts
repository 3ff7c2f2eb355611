/** Wires tasks, settings and providers to the core. The command line and the library both come through here. */
import { resolve } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { Pool } from "../core/environment/pool.ts"
import { Sandboxes } from "../core/environment/sandbox.ts"
import { Engine } from "../core/episode/engine.ts"
import { BadInput } from "../core/errors.ts"
import { notify, report } from "../core/progress.ts"
import { requestsFor } from "../core/rollout/request.ts"
import { rollout } from "../core/rollout/rollout.ts"
import { evaluate, tasksToEvaluate } from "../core/run/evaluate.ts"
import { FORMAT_VERSION, type Manifest } from "../core/run/record.ts"
import { RunStore } from "../core/run/run-store.ts"
import type { Settings } from "../core/run/settings.ts"
import type { TaskFile } from "../core/task/schema.ts"
import type { TaskSet } from "../core/task/task.ts"
import { planTraining } from "../core/training/plan.ts"
import { train } from "../core/training/train.ts"
import { Trainer } from "../core/training/trainer.ts"
import { localEngine } from "../providers/engines/local.ts"
import { DEFAULT_MODEL, startWorker } from "../providers/engines/local-worker.ts"
import { localTrainer } from "../providers/trainers/local.ts"
import { loadTasks } from "../tasks/load.ts"
import { findRecipe } from "../tasks/recipes/index.ts"
import { openEngine } from "./engines.ts"
import { createRun, RUNS, requireFree } from "./run-folder.ts"
import { openSandboxes } from "./sandboxes.ts"
import { resolveSettings, type SettingsSource } from "./settings.ts"

/** A task file's path, a recipe's name, or a task file's contents. */
export type Tasks = string | TaskFile

export interface Job {
  readonly taskSet: TaskSet
  readonly settings: Settings
}

/** Reads and checks all that the user gave. Nothing is started or written. */
export const prepareJob = Effect.fnUntraced(function* (tasks: Tasks, own: SettingsSource, config?: string) {
  const recipe = findRecipe(tasks)
  const resolved = yield* resolveSettings([recipe?.settings ?? [], config ?? []].flat(), own)
  const settings = resolved.engine === "local" ? { ...resolved, model: resolved.model ?? DEFAULT_MODEL } : resolved
  if (settings.engine === "local" && settings.engineUrl) {
    return yield* new BadInput({ message: "--engine-url needs --engine vllm or --engine openai." })
  }
  if (settings.out) yield* requireFree(settings.out)
  yield* report({ type: "phase", name: "reading the tasks" })
  const taskSet = yield* loadTasks(recipe?.task ?? tasks, [RUNS, settings.out ?? RUNS])
  return { taskSet, settings } satisfies Job
})

export const sandboxesFor = Effect.fnUntraced(function* ({ taskSet, settings }: Job) {
  const sandboxes = yield* openSandboxes(settings, taskSet.sandboxKeys)
  const building = taskSet.sandboxKeys.has("dockerfile") ? taskSet.tasks : []
  const files = building.flatMap((task) =>
    [task.spec().sandbox?.dockerfile ?? []].flat().map((file) => resolve(task.origin.folder, file)),
  )
  const refused = [...new Set(files)].flatMap((file) => sandboxes.refusals?.(file) ?? [])
  return refused.length > 0 ? yield* new BadInput({ message: refused.join("\n") }) : sandboxes
})

export const openPool = Effect.fnUntraced(function* (job: Job) {
  const { settings } = job
  const sandboxes = yield* sandboxesFor(job)
  const pool = yield* Layer.build(
    Layer.provide(Pool.layer(settings.environments, settings), Layer.succeed(Sandboxes, sandboxes)),
  )
  return Context.add(pool, Sandboxes, sandboxes)
})

const openRun = Effect.fnUntraced(function* (command: Manifest["command"], { taskSet, settings }: Job) {
  const { kind, confines } = yield* Sandboxes
  // A URL's user and query are where a key would be.
  const url = settings.engineUrl ? new URL(settings.engineUrl) : undefined
  const store = yield* createRun({
    formatVersion: FORMAT_VERSION,
    command,
    startedAt: new Date().toISOString(),
    tasks: taskSet.name,
    settings: url ? { ...settings, engineUrl: url.origin + url.pathname } : settings,
    isolation: { sandbox: kind, confined: confines, sharedServers: taskSet.sharedServers },
  })
  yield* notify(`Recording to ${store.folder}`)
  return store
})

/** All the services that `train` needs, for as long as the scope lasts. */
export const openTraining = Effect.fnUntraced(function* (job: Job) {
  if (job.settings.engine !== "local") {
    return yield* new BadInput({ message: "--engine: the local trainer trains only the local engine's model." })
  }
  yield* planTraining(job.taskSet, job.settings)
  const pool = yield* openPool(job)
  const worker = yield* startWorker(job.settings, true)
  return pool.pipe(
    Context.add(Engine, yield* localEngine(worker)),
    Context.add(Trainer, localTrainer(worker)),
    Context.add(RunStore, yield* Effect.provideContext(openRun("train", job), pool)),
  )
})

const openRollout = Effect.fnUntraced(function* (job: Job) {
  const tasks = yield* tasksToEvaluate(job.taskSet, job.settings)
  const pool = yield* openPool(job)
  return { tasks, services: Context.add(pool, Engine, yield* openEngine(job.settings)) }
})

export const trainJob = Effect.fnUntraced(function* (job: Job) {
  return yield* Effect.provideContext(train(job.taskSet, job.settings), yield* openTraining(job))
}, Effect.scoped)

export const evalJob = Effect.fnUntraced(function* (job: Job) {
  const { services } = yield* openRollout(job)
  return yield* evaluate(job.taskSet, job.settings).pipe(
    Effect.provideServiceEffect(RunStore, openRun("eval", job)),
    Effect.provideContext(services),
  )
}, Effect.scoped)

/** Episodes as they end, with no run's folder. */
export const rolloutJob = (job: Job) =>
  Stream.unwrap(
    Effect.map(openRollout(job), ({ tasks, services }) => {
      const requests = Stream.fromIterable(requestsFor(tasks, { ...job.settings, step: 0 }))
      return Stream.provideContext(rollout(requests, job.settings), services)
    }),
  )
