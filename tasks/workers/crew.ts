/**
 * Warm workers that take one job at a time. Short jobs go fastest on a few, so while a job waits, more are started only
 * to stand in for those that are held by long ones. One that stays idle is closed.
 */
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { offTheClock } from "../../core/environment/stopwatch.ts"
import type { Fault } from "../../core/errors.ts"

const IDLE_MILLIS = 60_000
const LONG_MILLIS = 100

interface Member<W> {
  readonly worker: W
  readonly scope: Scope.Closeable
  /** When it last began or ended a job. */
  since: number
}

interface Rules<W> {
  readonly few: number
  readonly most: number
  /** Whether it has ended by itself. It then gets no more jobs. */
  isLost?(worker: W): boolean
}

export const makeCrew = Effect.fnUntraced(function* <W>(
  start: Effect.Effect<W, Fault, Scope.Scope>,
  { few, most, isLost = () => false }: Rules<W>,
) {
  const members = yield* Scope.fork(yield* Effect.scope, "parallel")
  const background = yield* Scope.fork(yield* Effect.scope)
  const clock = yield* Clock.Clock
  const idle: Array<Member<W>> = []
  const waiting: Array<Deferred.Deferred<Member<W>, Fault>> = []
  const busy = new Set<Member<W>>()
  const hasWaiting = Latch.makeUnsafe(false)
  let starting = 0
  let hired = 0

  const dismiss = ({ scope }: Member<W>) =>
    Effect.uninterruptible(Effect.map(Scope.close(scope, Exit.void), () => void hired--))
  const free = (member: Member<W>) =>
    Effect.sync(() => {
      member.since = clock.currentTimeMillisUnsafe()
      const next = waiting.shift()
      if (next) Deferred.doneUnsafe(next, Effect.succeed(member))
      else idle.push(member)
    })

  const hire = Effect.gen(function* () {
    const scope = yield* Scope.fork(members)
    const started = yield* Effect.exit(Scope.provide(start, scope))
    if (Exit.isSuccess(started)) {
      hired++
      return yield* free({ worker: started.value, scope, since: 0 })
    }
    yield* Scope.close(scope, Exit.void)
    const first = waiting.shift()
    if (first) yield* Deferred.failCause(first, started.cause)
  })
  const grow: Effect.Effect<void> = Effect.suspend(() => {
    const held = [...busy].filter(({ since }) => clock.currentTimeMillisUnsafe() - since > LONG_MILLIS).length
    const lacking = Math.min(most, few + 2 * held) - hired
    if (starting >= Math.min(few, waiting.length, lacking)) return Effect.void
    starting++
    const hiring = Effect.map(hire, () => starting--)
    return Effect.andThen(Effect.forkIn(hiring, background), grow)
  })

  const wait = Effect.suspend(() => {
    const turn = Deferred.makeUnsafe<Member<W>, Fault>()
    waiting.push(turn)
    hasWaiting.openUnsafe()
    const leave = Effect.suspend(() => {
      const at = waiting.indexOf(turn)
      // It may just have been given a worker.
      if (at < 0) return Effect.ignore(Effect.flatMap(Deferred.await(turn), free))
      waiting.splice(at, 1)
      return Effect.void
    })
    return Effect.onInterrupt(Effect.interruptible(Deferred.await(turn)), () => leave)
  })
  const look = Effect.suspend(() =>
    waiting.length > 0 ? Effect.andThen(grow, Effect.sleep(LONG_MILLIS / 4)) : Effect.succeed(hasWaiting.closeUnsafe()),
  )
  yield* Effect.forkIn(Effect.forever(Effect.andThen(hasWaiting.await, look)), background)

  const thin = Effect.suspend(() => {
    const stale = idle.filter(({ since }) => clock.currentTimeMillisUnsafe() - since >= IDLE_MILLIS).length
    return Effect.forEach(idle.splice(0, stale), dismiss)
  })
  yield* Effect.forkIn(Effect.forever(Effect.delay(thin, IDLE_MILLIS / 2)), background)

  const take: Effect.Effect<Member<W>, Fault> = Effect.suspend(() => {
    const member = idle.pop()
    if (!member) return offTheClock(wait)
    return isLost(member.worker) ? Effect.andThen(dismiss(member), take) : Effect.succeed(member)
  })

  /** A worker whose job failed, was interrupted or `spoils` it is not used again. */
  return <A>(job: (worker: W) => Effect.Effect<A, Fault>, spoils: (result: A) => boolean = () => false) =>
    Effect.acquireUseRelease(
      take,
      (member) => {
        member.since = clock.currentTimeMillisUnsafe()
        busy.add(member)
        return job(member.worker)
      },
      (member, exit) => {
        busy.delete(member)
        const isFit = Exit.isSuccess(exit) && !spoils(exit.value) && !isLost(member.worker)
        return isFit ? free(member) : dismiss(member)
      },
    )
})
