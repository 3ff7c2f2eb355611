/** The ways of scheduling that the rollout is set beside, each made from the real one by taking something away. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Pool } from "../../core/environment/pool.ts"
import { Engine, type TokenEngine } from "../../core/episode/engine.ts"
import { Progress } from "../../core/progress.ts"
import { requestsFor } from "../../core/rollout/request.ts"
import { rollout } from "../../core/rollout/rollout.ts"
import { sum } from "../../core/sum.ts"
import { makeTasks } from "../../core/task/task.ts"
import { onVirtualTime } from "./clock.ts"
import type { Setting } from "./throughput.ts"
import type { Workload } from "./workloads.ts"
import { type Costs, makeWorld, sampling, seconds } from "./world.ts"

export const fixed = (acquire: number, run: number, evaluate: number, environments: number): Setting => ({
  stages: { acquire, run, evaluate },
  environments,
})

/** Each worker acquires, runs and evaluates, so there are as many in every stage. */
export const coupled = (workers: number): Setting => fixed(workers, workers, workers, workers)

const LEAST_EPISODES = 768

/**
 * Episodes a second, over whole batches, where no turn is sampled until the batch is ready for it and no tool is
 * called until all are sampled. A batch's environments start `acquire` at a time.
 */
export async function turnByTurn({ hardware, phases }: Workload, size: number, acquire: number): Promise<number> {
  const batches = Math.ceil(LEAST_EPISODES / size)
  const play = Effect.fnUntraced(function* (costs: Costs) {
    const world = yield* makeWorld(hardware, () => costs)
    const { tasks } = yield* makeTasks(world.task)
    const engine = inLockstep(world.engine, size)
    const batch = (step: number) => {
      const requests = requestsFor(tasks, { seed: 0, step, samples: size, sampling })
      return rollout(Stream.fromIterable(requests), fixed(acquire, size, size, size))
    }
    yield* Stream.runDrain(Stream.flatMap(Stream.range(1, batches), batch)).pipe(
      Effect.provide(Pool.layer(size)),
      Effect.provideService(Engine, engine),
      Effect.provideContext(world.services),
      Effect.provideService(Progress, () => {}),
    )
    return (batches * size) / (yield* seconds)
  })
  return sum(await Promise.all(phases.map((costs) => onVirtualTime(play(costs))))) / phases.length
}

/** The simulated episodes of a batch all take as many turns. */
function inLockstep(engine: TokenEngine, size: number): TokenEngine {
  let [arrived, all] = [0, Deferred.makeUnsafe<void>()]
  const meet = Effect.suspend(() => {
    const meeting = all
    if (++arrived < size) return Deferred.await(meeting)
    ;[arrived, all] = [0, Deferred.makeUnsafe()]
    return Effect.asVoid(Deferred.succeed(meeting, undefined))
  })
  return { ...engine, generate: (request) => meet.pipe(Effect.andThen(engine.generate(request)), Effect.tap(meet)) }
}
