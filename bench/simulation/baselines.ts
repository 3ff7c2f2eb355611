/** The ways of scheduling that the rollout is set beside, each made from the real one by taking something away. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { TokenEngine } from "../../core/episode/engine.ts"
import type { Setting } from "./throughput.ts"

export const fixed = (acquire: number, run: number, evaluate: number, environments: number): Setting => ({
  stages: { acquire, run, evaluate },
  environments,
})

/** Each worker acquires, runs and evaluates, so there are as many in every stage. */
export const coupled = (workers: number): Setting => fixed(workers, workers, workers, workers)

/** No turn is sampled until the whole batch is ready for it, and no tool is called until all are sampled. */
export const turnByTurn = (size: number): Setting => ({ ...coupled(size), inBatches: { size, engine: inLockstep } })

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
