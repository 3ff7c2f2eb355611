/**
 * Keeps requests and changes of weights apart, so that every reply is of one known version. Nothing here trusts the
 * server's pause: a request that outlasts it is given up, and asked again afterwards.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { TurnRequest } from "../../../core/episode/engine.ts"
import { engineFault } from "../../../core/errors.ts"
import { NOTHING_YET, type Piece, type TokenServer } from "../../engines/token-server.ts"
import type { Weights } from "./reloading.ts"

/** For the replies to aborted requests to arrive. */
const GRACE = "2 seconds"

export function makeGate(server: TokenServer) {
  const { name } = server.api
  const idle = Latch.makeUnsafe(true)
  let underWay = 0
  let weights: Weights | undefined
  let closed: Deferred.Deferred<void> | undefined
  let givenUp = Deferred.makeUnsafe<Piece>()

  function stamped(piece: Piece, { name: label, version, isAdapter }: Weights) {
    const other = isAdapter ? undefined : piece.labels?.find((each) => each !== undefined && each !== label)
    if (other) {
      return engineFault(`${name} has the weights "${other}", not this run's. Was it restarted, or is it shared?`)
    }
    if (piece.logprobs.some(Number.isNaN)) return engineFault(`${name} left out a log-probability.`)
    return Effect.succeed({ ...piece, labels: piece.ids.map(() => String(version)) })
  }

  const sample = (request: TurnRequest): ReturnType<TokenServer["sample"]> =>
    Effect.uninterruptibleMask((restore) => {
      if (closed) return restore(Effect.andThen(Deferred.await(closed), sample(request)))
      const used = weights
      if (!used) return engineFault(`${name} does not have this run's weights.`)
      underWay++
      idle.closeUnsafe()
      return server.sample(request, used.isAdapter ? used.name : undefined).pipe(
        Effect.raceFirst(Deferred.await(givenUp)),
        Effect.flatMap((piece) => stamped(piece, used)),
        restore,
        Effect.ensuring(Effect.suspend(() => (--underWay === 0 ? idle.open : Effect.void))),
      )
    })

  const drain = Effect.gen(function* () {
    yield* Effect.timeoutOption(idle.await, GRACE)
    yield* Deferred.succeed(givenUp, NOTHING_YET)
    yield* idle.await
    givenUp = Deferred.makeUnsafe()
  })

  /** `work` must `drain` before the server's weights change. If it fails, the server gets no more requests. */
  const changeTo = <E>(next: Weights, work: Effect.Effect<void, E>): Effect.Effect<void, E> =>
    Effect.acquireUseRelease(
      Effect.sync(() => {
        weights = undefined
        closed = Deferred.makeUnsafe()
        return closed
      }),
      () =>
        Effect.map(work, () => {
          weights = next
        }),
      (mine) =>
        Effect.suspend(() => {
          closed = undefined
          return Deferred.succeed(mine, undefined)
        }),
    )

  return { server: { ...server, sample } satisfies TokenServer, drain, changeTo }
}
