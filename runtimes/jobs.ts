/** Wires tasks, settings and providers to the core. The command line and the library both come through here. */
import { resolve } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { Pool, type PoolOptions } from "../core/environment/pool.ts"
import { Sandboxes } from "../core/environment/sandbox.ts"
import { Engine } from "../core/episode/engine.ts"
import { BadInput } from "../core/errors.ts"
import { Progress, waitingFor } from "../core/progress.ts"
import { Machine } from "../core/rollout/machine.ts"
import { requestsFor } from "../core/rollout/request.ts"
import { rollout } from "../core/rollout/rollout.ts"
import { evaluate, tasksToEvaluate } from "../core/run/evaluate.ts"
import { RunStore } from "../core/run/run-store.ts"
import { Commons, makeCommons } from "../core/tools/commons.ts"
import { planTraining } from "../core/training/plan.ts"
import { train } from "../core/training/train.ts"
import { Trainer } from "../core/training/trainer.ts"
import { linuxMachine } from "../providers/host/machine.ts"
import { hostPrograms } from "../providers/host/programs.ts"
import { claimChartedRun } from "./charts/charted-run.ts"
import { chooseTrainable, openEngine } from "./engines.ts"
import { keepHeapSmall } from "./heap.ts"
import type { Job } from "./input/prepare-job.ts"
import { serveMetrics } from "./metrics.ts"
import { openSandboxes } from "./sandboxes.ts"
import { exportSpans } from "./spans.ts"

export const sandboxesFor = Effect.fnUntraced(function* ({ taskSet, settings }: Pick<Job, "taskSet" | "settings">) {
  const sandboxes = yield* openSandboxes(settings, taskSet.sandboxKeys, taskSet.codeTools)
  const building = taskSet.sandboxKeys.has("dockerfile") ? taskSet.tasks : []
  const files = building
    .values()
    .flatMap((task) => [task.spec().sandbox?.dockerfile ?? []].flat().map((file) => resolve(task.origin.folder, file)))
  const refused = [...new Set(files)].flatMap((file) => sandboxes.refusals?.(file) ?? [])
  return refused.length > 0 ? yield* new BadInput({ message: refused.join("\n") }) : sandboxes
})

/** Where nothing finds out how many fit. */
export const FIXED_ENVIRONMENTS = 32

/** The services that a pool is built on. */
export const underPools = Effect.fnUntraced(function* (sandboxes: Sandboxes["Service"]) {
  const commons = yield* Effect.provideService(Effect.flatMap(hostPrograms, makeCommons), Sandboxes, sandboxes)
  return Context.add(Context.make(Sandboxes, sandboxes), Commons, commons)
})

export const poolOn = Effect.fnUntraced(function* (
  sandboxes: Sandboxes["Service"],
  environments: number | undefined,
  options?: PoolOptions,
) {
  const under = yield* underPools(sandboxes)
  const pool = yield* Layer.build(Layer.provide(Pool.layer(environments, options), Layer.succeedContext(under)))
  return Context.merge(pool, under)
})

export const openPool = Effect.fnUntraced(function* (job: Job, environments: number | undefined) {
  const { settings } = job
  return yield* poolOn(yield* sandboxesFor(job), environments, settings)
})

/** The pool, and what watches it and the machine. */
export const openStages = Effect.fnUntraced(function* (job: Job) {
  const { host, metricsPort, environments } = job.settings
  const machine = linuxMachine()
  const spans = yield* exportSpans
  const report = metricsPort === undefined ? yield* Progress : yield* serveMetrics(host, metricsPort)
  const watchHeap = yield* keepHeapSmall
  const progress: typeof report = (event) => {
    watchHeap()
    report(event)
  }
  const pool = yield* openPool(job, environments ?? (machine ? undefined : FIXED_ENVIRONMENTS))
  return Context.merge(pool, spans).pipe(
    Context.add(Machine, machine ?? Machine.defaultValue()),
    Context.add(Progress, progress),
  )
})

/** All the services that `train` needs, for as long as the scope lasts. */
export const openTraining = Effect.fnUntraced(function* (job: Job) {
  const { settings, resumes } = job
  const start = yield* chooseTrainable(settings)
  yield* planTraining(job.taskSet, settings, resumes?.step)
  const openRun = yield* claimChartedRun("train", job)
  const stages = yield* openStages(job)
  const { engine, trainer } = yield* start(settings)
  const store = yield* Effect.provideContext(openRun, stages)
  // Or a server that cannot take the weights would be found out only after the warm start.
  if (settings.engine !== "local" && settings.warmStart.steps > 0 && resumes?.step === undefined) {
    yield* trainer.publish(0, store.folder).pipe(waitingFor("the engine to take the first weights"))
  }
  return stages.pipe(Context.add(Engine, engine), Context.add(Trainer, trainer), Context.add(RunStore, store))
})

const openRollout = Effect.fnUntraced(function* (job: Job) {
  const tasks = yield* tasksToEvaluate(job.taskSet, job.settings)
  const stages = yield* openStages(job)
  return { tasks, services: Context.add(stages, Engine, yield* openEngine(job.settings)) }
})

export const trainLocally = Effect.fnUntraced(function* (job: Job) {
  return yield* Effect.provideContext(train(job.taskSet, job.settings), yield* openTraining(job))
}, Effect.scoped)

export const evalJob = Effect.fnUntraced(function* (job: Job) {
  const openRun = yield* claimChartedRun("eval", job)
  const { services } = yield* openRollout(job)
  return yield* evaluate(job.taskSet, job.settings).pipe(
    Effect.provideServiceEffect(RunStore, openRun),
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
