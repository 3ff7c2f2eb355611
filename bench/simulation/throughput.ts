/** Plays a workload without end, and counts the episodes that are scored once it has settled. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Pool } from "../../core/environment/pool.ts"
import type { TokenEngine } from "../../core/episode/engine.ts"
import { Progress, type ProgressEvent } from "../../core/progress.ts"
import { requestsFor } from "../../core/rollout/request.ts"
import { type RolloutOptions, rollout } from "../../core/rollout/rollout.ts"
import { makeTasks } from "../../core/task/task.ts"
import { onVirtualTime } from "./clock.ts"
import type { Workload } from "./workloads.ts"
import { makeWorld, seconds } from "./world.ts"

export interface Setting extends Pick<RolloutOptions, "stages"> {
  readonly environments?: number
  /** Plays batches of this size one after another, each through what this makes of the engine. */
  readonly inBatches?: { readonly size: number; engine(engine: TokenEngine, size: number): TokenEngine }
}

/** Of each phase, in virtual seconds. */
export const SETTLE = 300
export const COUNT = 600

export interface Measured {
  /** The mean over the phases. */
  readonly perSecond: number
  readonly faults: number
  readonly meanAlive: number
}

export function measure(
  { hardware, phases }: Workload,
  { environments, stages = {}, inBatches }: Setting = {},
  onProgress: (event: ProgressEvent) => void = () => {},
): Promise<Measured> {
  const span = SETTLE + COUNT
  const sampling = { temperature: 1, topP: 1, maxTokens: 1e5 }
  return Effect.gen(function* () {
    const [first] = phases
    if (!first) return yield* Effect.die("A workload needs a phase.")
    const world = yield* makeWorld(hardware, (time) => phases[Math.floor(time / span)] ?? phases.at(-1) ?? first)
    const { tasks } = yield* makeTasks(world.task)
    const batch = (step: number) => {
      const engine = inBatches?.engine(world.engine, inBatches.size) ?? world.engine
      const requests = requestsFor(tasks, { seed: 0, step, samples: inBatches?.size ?? 1e9, sampling })
      const sent = inBatches ? requests.map((request) => ({ ...request, engine: () => engine })) : requests
      return rollout(Stream.fromIteratorSucceed(sent, 64), { stages })
    }

    let [scored, faults] = [0, 0]
    yield* Stream.iterate(0, (step) => step + 1).pipe(
      Stream.flatMap(batch),
      Stream.runForEach(({ reward, retried, fault }) =>
        Effect.map(seconds, (time) => {
          faults += retried.length + Number(fault !== null)
          if (reward !== null && time % span >= SETTLE) scored++
        }),
      ),
      Effect.timeout(phases.length * span * 1000),
      // A setting under which most episodes fault stops the rollout, and is left with what it had scored.
      Effect.ignore,
      Effect.provide(Pool.layer(environments)),
      Effect.provideContext(world.services),
      Effect.provideService(Progress, onProgress),
    )
    const meanAlive = world.alive.read().seconds / (yield* seconds)
    return { perSecond: scored / (phases.length * COUNT), faults, meanAlive }
  }).pipe(onVirtualTime)
}
