/** Once a second, shows the controller what happened, and applies the limits that it gives. */
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { Pool } from "../environment/pool.ts"
import { Engine } from "../episode/engine.ts"
import { report } from "../progress.ts"
import { type Bounds, byStage, limitsOf, roomOf, type Sample, startTuning, tune } from "./controller.ts"
import { Machine } from "./machine.ts"
import { makeStages } from "./stages.ts"
import { between, type Place, type Readings } from "./usage.ts"

const TICK = "1 second"
/** Less than a tick, so that a slow answer does not hold up the others. */
const LOAD_TIMEOUT = "900 millis"

export const makeSteeredStages = Effect.fnUntraced(function* (fixed: Bounds["fixed"]) {
  const [pool, engine, machine] = [yield* Pool, yield* Engine, yield* Machine]
  const bounds: Bounds = { fixed, environments: pool.budget, chosen: !pool.keepWithin, cpus: machine.cpus }
  let tuning = startTuning(bounds, machine.read())
  const stages = yield* makeStages(limitsOf(tuning))
  let last = stages.read()

  const askLoad = Effect.suspend(() =>
    engine.load && stages.levels.run.count > 0
      ? Effect.timeoutOrElse(engine.load, { duration: LOAD_TIMEOUT, orElse: () => Effect.undefined })
      : Effect.undefined,
  )

  function seenUpTo(now: Readings): Pick<Sample, "stages" | "tools" | "failedStarts"> {
    const at = (place: Place) => between(last, now, place)
    const workAt = (place: Place) => {
      const { left: work, stayed: seconds, squares, seconds: spent } = at(place)
      return { work, seconds, squares, spent }
    }
    const seen = byStage((stage) => {
      const { seconds: present, occupied, left: finished } = at(stage)
      const queued = at(`${stage}Queue`).occupied
      return { inside: stages.levels[stage].count, present, occupied, queued, finished, ...workAt(stage) }
    })
    // A turn's time follows its length, so its spread says little of a token's.
    const run = { ...seen.run, ...workAt("engine"), work: now.tokens - last.tokens, squares: 0 }
    // An episode may call no tool at all.
    const tools = { ...run, ...workAt("tools"), finished: Math.max(at("tools").left, run.finished) }
    return { stages: { ...seen, run }, tools, failedStarts: now.failedStarts - last.failedStarts }
  }

  const steer = Effect.gen(function* () {
    const load = yield* askLoad
    const now = stages.read()
    const sample = { ...seenUpTo(now), environments: pool.started?.() ?? 0, engine: load, machine: machine.read() }
    tuning = tune(tuning, sample, bounds)
    const [limits, room] = [limitsOf(tuning), roomOf(tuning)]

    const elapsed = now.seconds - last.seconds
    if (load?.waiting) stages.full.engine += elapsed
    if ((sample.machine?.cpu ?? 0) > 0.9) stages.full.cpu += between(last, now, "run").occupied
    if (limits.environments === room) {
      stages.full[room === tuning.memory?.fit ? "memory" : "environments"] += between(last, now, "environment").occupied
    }
    last = now
    stages.resize(limits)
    pool.keepWithin?.(room)
    const episodes = Record.map(stages.levels, ({ count }) => count)
    yield* report({ type: "load", limits, episodes, totals: now, environments: sample.environments, engine: load })
  })
  yield* Effect.forkScoped(Effect.forever(Effect.delay(steer, TICK)))
  return stages
})
