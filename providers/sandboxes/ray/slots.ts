/**
 * Places that Ray has set aside for sandboxes. One that is given up goes straight to whoever waits for its like: Ray
 * tries a pending request only now and then, and keeps a record of every one.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Fault } from "../../../core/errors.ts"
import { makeChanges } from "../clusters/changes.ts"
import type { Bridge, Resources } from "./bridge.ts"

interface Slot {
  /** Its resources, as a key. */
  readonly shape: string
  readonly scope: Scope.Closeable
  readonly asked: number
  /** The nodes that it was to stay off. */
  readonly avoids: string
  /** Known once it is granted. */
  node?: string
  /** When someone last held it or waited for it. */
  wanted: number
  /** It is to go back to Ray, whoever waits. */
  isSpent?: boolean
}

interface Waiter {
  readonly shape: string
  readonly resources: Resources
  slot?: Slot
  fault?: Fault
}

const IDLE_MILLIS = 1500
/** So that Ray gets to place each anew now and then, and can drain a node or serve another job. */
const OLDEST_MILLIS = 300_000
const FULL_AFTER = "1500 millis"

/** `avoided` gives the nodes that are not to be used for now. */
export const makeSlots = Effect.fnUntraced(function* (bridge: Bridge, avoided: () => ReadonlyArray<string>) {
  const life = yield* Scope.fork(yield* Effect.scope, "parallel")
  /** Those that nobody holds. */
  const open = new Set<Slot>()
  const waiters = new Set<Waiter>()
  const changes = makeChanges()

  const drop = (slot: Slot) => (open.delete(slot) ? Scope.close(slot.scope, Exit.void) : Effect.void)

  const request = Effect.fnUntraced(function* ({ shape, resources }: Waiter) {
    const [now, avoid] = [Date.now(), avoided()]
    const slot: Slot = { shape, scope: Scope.forkUnsafe(life), asked: now, wanted: now, avoids: avoid.join() }
    open.add(slot)
    const granted = Effect.matchEffect(Scope.provide(bridge.reserve(resources, avoid), slot.scope), {
      onSuccess: (node) => Effect.sync(() => Object.assign(slot, { node })),
      onFailure: (fault) =>
        Effect.sync(() => {
          for (const waiter of waiters) if (waiter.shape === shape && waiters.delete(waiter)) waiter.fault = fault
          slot.isSpent = true
        }),
    })
    // In a fiber of its own, since settling may close this slot's scope.
    const settling = Effect.suspend(() => Effect.forkIn(settle, life))
    yield* Effect.forkIn(Effect.andThen(granted, settling), slot.scope)
  })

  /** Serves the waiters in order, has a request out for each of the rest, and gives back what nobody wants. */
  const settle: Effect.Effect<void> = Effect.suspend(() => {
    const [now, avoid] = [Date.now(), avoided()]
    const isStale = ({ node, avoids, isSpent }: Slot) =>
      isSpent || (node === undefined ? avoids !== avoid.join() : avoid.includes(node))
    const usable = Map.groupBy(
      [...open].filter((slot) => !isStale(slot)),
      ({ shape }) => shape,
    )
    // Taken from the end: first those that are granted, and of them the oldest.
    for (const slots of usable.values())
      slots.sort((a, b) => Number(a.node !== undefined) - Number(b.node !== undefined) || b.asked - a.asked)
    const unserved: Array<Waiter> = []
    for (const waiter of waiters) {
      const slot = usable.get(waiter.shape)?.pop()
      if (!slot) unserved.push(waiter)
      else if (slot.node === undefined) slot.wanted = now
      else if (open.delete(slot) && waiters.delete(waiter)) waiter.slot = slot
    }
    const unwanted = [...open].filter((slot) => isStale(slot) || now - slot.wanted > IDLE_MILLIS)
    const asking = Effect.forEach(unserved, request, { discard: true })
    return Effect.andThen(Effect.andThen(Effect.forEach(unwanted, drop), asking), Effect.sync(changes.announce))
  }).pipe(Semaphore.makeUnsafe(1).withPermit, Effect.uninterruptible)
  yield* Effect.forkScoped(Effect.forever(Effect.delay(settle, "500 millis")))

  const giveUp = (slot: Slot) =>
    Effect.suspend(() => {
      const [next] = waiters
      const staysOurs = (!next || next.shape === slot.shape) && Date.now() - slot.asked < OLDEST_MILLIS
      open.add(Object.assign(slot, { wanted: Date.now(), isSpent: !staysOurs }))
      return settle
    })

  /** Gives the node of a place, which is held for as long as the scope lasts. */
  return Effect.fnUntraced(function* (resources: Resources, onFull: () => void) {
    const waiter: Waiter = { shape: JSON.stringify(resources), resources }
    yield* Effect.acquireRelease(
      Effect.sync(() => waiters.add(waiter)),
      () => Effect.suspend(() => (waiters.delete(waiter) || !waiter.slot ? Effect.void : giveUp(waiter.slot))),
    )
    yield* settle
    const tell = Effect.andThen(Effect.delay(Effect.sync(onFull), FULL_AFTER), Effect.never)
    const isServed = () => !waiters.has(waiter)
    yield* Effect.raceFirst(changes.until(isServed), tell)
    return waiter.fault ? yield* waiter.fault : (waiter.slot?.node ?? "")
  })
})
