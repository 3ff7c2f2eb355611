/**
 * Warm workers that take one job at a time. One more is started only while a job waits, and a few at a time, so a
 * burst of short jobs is served by those that there are. One that stays idle is closed.
 */
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import type { Fault } from "../../../core/errors.ts"

const IDLE_MILLIS = 60_000

interface Member<W> {
  readonly worker: W
  readonly scope: Scope.Closeable
  idleSince: number
}

export const makeCrew = Effect.fnUntraced(function* <W>(
  start: Effect.Effect<W, Fault, Scope.Scope>,
  { most, atOnce }: { readonly most: number; readonly atOnce: number },
) {
  const members = yield* Scope.fork(yield* Effect.scope, "parallel")
  const background = yield* Scope.fork(yield* Effect.scope)
  const clock = yield* Clock.Clock
  const idle: Array<Member<W>> = []
  const waiting: Array<Deferred.Deferred<Member<W>, Fault>> = []
  let starting = 0
  let hired = 0

  const dismiss = ({ scope }: Member<W>) =>
    Effect.uninterruptible(
      Effect.flatMap(Scope.close(scope, Exit.void), () => {
        hired--
        return grow
      }),
    )
  const free = (member: Member<W>) =>
    Effect.sync(() => {
      member.idleSince = clock.currentTimeMillisUnsafe()
      const next = waiting.shift()
      if (next) Deferred.doneUnsafe(next, Effect.succeed(member))
      else idle.push(member)
    })

  const hire = Effect.gen(function* () {
    const scope = yield* Scope.fork(members)
    const started = yield* Effect.exit(Scope.provide(start, scope))
    hired += Number(Exit.isSuccess(started))
    if (Exit.isSuccess(started)) return yield* free({ worker: started.value, scope, idleSince: 0 })
    yield* Scope.close(scope, Exit.void)
    for (const one of waiting.splice(0, 1)) yield* Deferred.failCause(one, started.cause)
  })
  const grow: Effect.Effect<void> = Effect.suspend(() => {
    if (starting >= Math.min(atOnce, waiting.length, most - hired)) return Effect.void
    starting++
    const again = Effect.suspend(() => {
      starting--
      return grow
    })
    return Effect.asVoid(Effect.forkIn(Effect.interruptible(Effect.andThen(hire, again)), background))
  })

  const wait = Effect.suspend(() => {
    const turn = Deferred.makeUnsafe<Member<W>, Fault>()
    waiting.push(turn)
    const leave = Effect.suspend(() => {
      const at = waiting.indexOf(turn)
      if (at < 0) return Effect.ignore(Effect.flatMap(Deferred.await(turn), free))
      waiting.splice(at, 1)
      return Effect.void
    })
    return Effect.andThen(
      grow,
      Effect.onInterrupt(Effect.interruptible(Deferred.await(turn)), () => leave),
    )
  })

  const thin = Effect.suspend(() => {
    const stale = idle.filter(({ idleSince }) => clock.currentTimeMillisUnsafe() - idleSince >= IDLE_MILLIS).length
    return Effect.forEach(idle.splice(0, stale), dismiss)
  })
  yield* Effect.forkIn(Effect.forever(Effect.delay(thin, IDLE_MILLIS / 2)), background)

  /** A worker whose job failed, was interrupted or `spoils` it is not used again. */
  return <A>(job: (worker: W) => Effect.Effect<A, Fault>, spoils: (result: A) => boolean) =>
    Effect.acquireUseRelease(
      Effect.suspend(() => {
        const member = idle.pop()
        return member ? Effect.succeed(member) : offTheClock(wait)
      }),
      ({ worker }) => job(worker),
      (member, exit) => (Exit.isSuccess(exit) && !spoils(exit.value) ? free(member) : dismiss(member)),
    )
})
