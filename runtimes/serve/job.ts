/** `serve`: the gateway, the rollout service and the agent endpoint, on one pool. */

import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { TakesRequests } from "../../core/environment/mcp-client.ts"
import { Pool } from "../../core/environment/pool.ts"
import { Engine } from "../../core/episode/engine.ts"
import { RunFailed } from "../../core/errors.ts"
import { makeAgentEndpoint } from "../../core/http/agent/endpoint.ts"
import { makeGateway } from "../../core/http/gateway/app.ts"
import { noEngine } from "../../core/http/rollout/handed-back.ts"
import { makeRolloutService } from "../../core/http/rollout/service.ts"
import { Machine } from "../../core/rollout/machine.ts"
import { makeRollout } from "../../core/rollout/rollout.ts"
import { makeRecorder } from "../../core/run/recorder.ts"
import { RunStore } from "../../core/run/run-store.ts"
import type { Settings } from "../../core/run/settings.ts"
import { formatIn, tokenizerFolder } from "../../providers/engines/tokenizer-files.ts"
import { linuxMachine } from "../../providers/host/machine.ts"
import { claimChartedRun } from "../charts/charted-run.ts"
import { openEngine } from "../engines.ts"
import type { Job } from "../input/prepare-job.ts"
import { FIXED_ENVIRONMENTS, openPool } from "../jobs.ts"
import { listen } from "../listen.ts"

/** Each caller is stopped for its own faults, and the others go on. */
const NEVER_STOPS = { window: 0 }

/** Which of these settings to act on. A config file is often a training run's, and means them for that. */
interface Wanted {
  readonly engine: boolean
  readonly model: boolean
  readonly out: boolean
}

/** With no engine, a model is named for callers that sample from it themselves. */
const formatFor = Effect.fnUntraced(function* (
  engine: Engine["Service"] | undefined,
  { model, format }: Settings,
  wanted: Wanted,
) {
  if (engine) return engine.kind === "tokens" ? engine.format : undefined
  return wanted.model && model ? yield* formatIn(yield* tokenizerFolder(model), model, format) : undefined
})

const recordedRollout = Effect.fnUntraced(function* (job: Job) {
  const store = yield* Effect.flatten(claimChartedRun("serve", job))
  const { rollout } = yield* Effect.provideService(makeRecorder(job.settings, NEVER_STOPS), RunStore, store)
  return rollout
})

const openService = Effect.fnUntraced(function* (job: Job, wanted: Wanted) {
  const { taskSet, settings } = job
  const engine = wanted.engine ? yield* openEngine(settings) : undefined
  const format = yield* formatFor(engine, settings, wanted)
  const rollout = wanted.out ? recordedRollout(job) : makeRollout({ stages: settings.stages, faults: NEVER_STOPS })
  const { play } = yield* Effect.provideService(rollout, Engine, engine ?? noEngine)
  const { app } = yield* makeRolloutService({ taskSet, settings, engine, format, play })
  return { service: app, agent: yield* makeAgentEndpoint({ taskSet, settings, engine, play }) }
})

/** Gives the address, once the first environment has started. It serves for as long as the scope lasts. */
export const serveJob = Effect.fnUntraced(function* (job: Job, wanted: Wanted) {
  const { host, port, leaseSeconds, environments = FIXED_ENVIRONMENTS } = job.settings
  const pool = yield* Effect.provideService(openPool(job, environments), TakesRequests, true)
  const services = Context.add(pool, Machine, linuxMachine() ?? Machine.defaultValue())
  const gateway = yield* Effect.provideContext(makeGateway(job.taskSet, leaseSeconds), services)
  const { service, agent } = yield* Effect.provideContext(openService(job, wanted), services)
  const others = gateway.route("/", service)
  // Not mounted as one app, since the agent endpoint's errors have another shape.
  const all = agent.all("*", ({ req, env }) => others.fetch(req.raw, env))
  const url = yield* listen(all, host, port)
  yield* Effect.forEach(job.taskSet.tasks.slice(0, 1), (task) =>
    Effect.mapError(
      Context.get(pool, Pool).warmUp(task),
      ({ message }) => new RunFailed({ message: task.redact(message) }),
    ),
  )
  return url
})
