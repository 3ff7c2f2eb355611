/**
 * Waiting for room in a cluster. A wait is back-pressure for as long as this run has sandboxes whose end will make
 * room, and a fault once it has had none for a while.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"

/** Ends once the cluster has granted a place, which the scope holds. `onFull` hears why it has not yet. */
type Reserve<A> = (onFull: (why: string) => void) => Effect.Effect<A, Fault, Scope.Scope>

interface Waiter {
  /** It is a second sandbox, for an episode that already holds its first. */
  readonly beside: boolean
  why?: string
  /** How many that came later have had a place first. */
  overtaken: number
}

const TELL_AFTER_SECONDS = 5
/** Past this it is no matter of chance, and it asks for what the others do not. */
const MOST_OVERTAKEN = 100
/** Once a second sandbox has had to wait, first ones get only this share of what fitted, for this long. */
const HEADROOM = { share: 0.75, seconds: 1800 }
/** One episode's end may not be enough to undo a deadlock, and the next need not wait as long. */
const AGAIN_SECONDS = 30

export function makeRoom(cluster: string, pendingSeconds: number) {
  const waiters = new Set<Waiter>()
  const told = new Set<string>()
  const held = { places: 0, changes: 0 }
  let cap = { first: 0, until: 0 }
  /** Until then, a deadlock has lately been broken. */
  let lockedUntil = 0
  /** First sandboxes that the cluster has been asked for, granted or not. */
  let asked = 0
  let heldBack = 0

  const stuck = () => [...waiters].filter(({ why }) => why !== undefined)
  const stuckBeside = () => stuck().filter(({ beside }) => beside)

  /** Counts one more for as long as the scope lasts. */
  const count = (change: (by: number) => unknown) =>
    Effect.acquireRelease(
      Effect.sync(() => change(1)),
      () => Effect.sync(() => change(-1)),
    )

  const tellOnce = (why: string) => {
    const kind = why.replace(/\d+/g, "")
    if (told.has(kind) || told.size > 20) return Effect.void
    told.add(kind)
    return notify(`Environments wait for room in ${cluster}: ${why}`)
  }

  /** Ends only if the waiter is to let a second sandbox go before it. */
  const watch = Effect.fnUntraced(function* (waiter: Waiter) {
    // Seconds since the cluster said that it is full, and since this run last took or gave up a place.
    let [waited, still] = [0, 0]
    while (true) {
      const { changes } = held
      yield* Effect.sleep("1 second")
      const { why, beside } = waiter
      if (why === undefined) continue
      if (!beside && stuckBeside().length > 0) return Option.none<never>()
      if (++waited === TELL_AFTER_SECONDS) yield* tellOnce(why)
      still = changes === held.changes ? still + 1 : 0
      const holdsNone = held.places === 0
      if ((holdsNone && still >= pendingSeconds) || (waiter.overtaken >= MOST_OVERTAKEN && waited >= pendingSeconds))
        return yield* environmentFault(`${cluster} had no room for a sandbox in ${pendingSeconds} s: ${why}`)
      if (!beside || holdsNone) continue

      const until = Date.now() + HEADROOM.seconds * 1000
      cap = { first: Math.max(1, Math.floor(held.places * HEADROOM.share) - 1), until }
      const patience = Date.now() < lockedUntil ? Math.min(AGAIN_SECONDS, pendingSeconds) : pendingSeconds
      if (still >= patience && stuckBeside().at(-1) === waiter) {
        lockedUntil = Date.now() + pendingSeconds * 1000
        const what = `An episode needs a second sandbox, and none that hold the places in ${cluster} has ended in ${still} s`
        return yield* environmentFault(`${what}: ${why} Lower --environments.`)
      }
    }
  })

  const isFirstsTurn = () => stuckBeside().length === 0 && (Date.now() > cap.until || asked < cap.first)

  const forFirstsTurn = Effect.gen(function* () {
    yield* count((by) => (heldBack += by))
    while (!isFirstsTurn()) yield* Effect.sleep("250 millis")
  }).pipe(Effect.scoped)

  const tryOnce = Effect.fnUntraced(function* <A>(reserve: Reserve<A>, beside: boolean) {
    if (!beside) {
      yield* forFirstsTurn
      yield* count((by) => (asked += by))
    }
    const waiter: Waiter = { beside, overtaken: 0 }
    const reserving = Effect.map(
      reserve((why) => Object.assign(waiter, { why })),
      (place) => {
        for (const earlier of [...waiters].slice(0, [...waiters].indexOf(waiter))) earlier.overtaken++
        return Option.some(place)
      },
    )
    return yield* Effect.acquireUseRelease(
      Effect.sync(() => waiters.add(waiter)),
      () => Effect.raceFirst(reserving, watch(waiter)),
      () => Effect.sync(() => waiters.delete(waiter)),
    )
  })

  return {
    isFull: (): boolean => heldBack > 0 || stuck().length > 0,
    take: Effect.fnUntraced(function* <A>(reserve: Reserve<A>, beside = false) {
      while (true) {
        const scope = yield* Scope.fork(yield* Effect.scope)
        const place = yield* Scope.provide(tryOnce(reserve, beside), scope)
        if (Option.isSome(place)) {
          yield* count((by) => {
            held.places += by
            held.changes++
          })
          return place.value
        }
        yield* Scope.close(scope, Exit.void)
      }
    }),
  }
}
