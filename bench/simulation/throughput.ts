/** Plays a workload without end, and counts the episodes that are scored once it has settled. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Pool } from "../../core/environment/pool.ts"
import { Progress, type ProgressEvent } from "../../core/progress.ts"
import { requestsFor } from "../../core/rollout/request.ts"
import { type RolloutOptions, rollout } from "../../core/rollout/rollout.ts"
import { makeTasks } from "../../core/task/task.ts"
import { onVirtualTime } from "./clock.ts"
import type { Workload } from "./workloads.ts"
import { makeWorld, sampling, seconds } from "./world.ts"

export interface Setting extends Pick<RolloutOptions, "stages"> {
  readonly environments?: number
}

/** Of each phase, in virtual seconds. */
const [SETTLE, COUNT] = [300, 600]

/** `perSecond` is the mean over the phases. */
export function measure(
  { hardware, phases }: Workload,
  { environments, stages = {} }: Setting = {},
  onProgress: (event: ProgressEvent) => void = () => {},
): Promise<{ readonly perSecond: number; readonly faults: number }> {
  const span = SETTLE + COUNT
  return Effect.gen(function* () {
    const world = yield* makeWorld(hardware, (time) => phases[Math.floor(time / span)] ?? phases[0])
    const { tasks } = yield* makeTasks(world.task)
    const requests = Stream.fromIteratorSucceed(requestsFor(tasks, { seed: 0, step: 0, samples: 1e9, sampling }), 64)
    let [scored, faults] = [0, 0]
    yield* Stream.runForEach(rollout(requests, { stages }), ({ reward, retried, fault }) =>
      Effect.map(seconds, (time) => {
        faults += retried.length + Number(fault !== null)
        if (reward !== null && time % span >= SETTLE) scored++
      }),
    ).pipe(
      Effect.timeout(phases.length * span * 1000),
      // A setting under which most episodes fault stops the rollout, and is left with what it had scored.
      Effect.ignore,
      Effect.provide(Pool.layer(environments)),
      Effect.provideContext(world.services),
      Effect.provideService(Progress, onProgress),
    )
    return { perSecond: scored / (phases.length * COUNT), faults }
  }).pipe(onVirtualTime)
}
