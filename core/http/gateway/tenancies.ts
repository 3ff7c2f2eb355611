/** Leases that outside clients hold. Each has a fiber that gives it back when it is ended, or expires. */
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Queue from "effect/Queue"
import type { Lease } from "../../environment/lease.ts"
import { Pool } from "../../environment/pool.ts"
import { environmentFault, type Fault } from "../../errors.ts"
import type { Task } from "../../task/task.ts"
import { asServer } from "../../tools/as-server.ts"
import { type Bridge, makeBridge } from "./bridge.ts"

export interface Tenancy {
  /** Unguessable, since whoever knows it can act in the environment. */
  readonly id: string
  readonly lease: Lease
  readonly bridges: ReadonlyMap<string, Bridge>
  expiresAt(): number
  /** Makes it last this long from now, or as long as it was last given. */
  renew(seconds?: number): void
  /** Waits until the environment is back in the pool, or gone. */
  readonly end: Effect.Effect<void>
}

export const makeTenancies = Effect.gen(function* () {
  const pool = yield* Pool
  const clock = yield* Clock.Clock
  const keepers = yield* FiberSet.make()
  const held = new Map<string, Tenancy>()
  let count = 0

  const open = Effect.fnUntraced(function* (task: Task, seconds: number) {
    if (count >= pool.budget)
      return yield* environmentFault(`All ${pool.budget} environments are leased. End one, or raise --environments.`)
    count++
    const ready = Deferred.makeUnsafe<Omit<Tenancy, "end">, Fault>()
    const changes = yield* Queue.sliding<void>(1)
    const id = crypto.randomUUID()
    let expires = 0
    let term = seconds
    function renew(next = term): void {
      term = next
      expires = clock.currentTimeMillisUnsafe() + term * 1000
      Queue.offerUnsafe(changes, undefined)
    }

    const keep = Effect.gen(function* () {
      const lease = yield* pool.lease(task)
      const builtins = lease.builtins.map((started) => [started.server, asServer(started)] as const)
      const bridges = yield* Effect.forEach([...lease.environment.servers, ...builtins], ([name, server]) =>
        Effect.map(makeBridge(lease, name, server), (bridge) => [name, bridge] as const),
      )
      yield* Effect.addFinalizer(() => Effect.sync(() => held.delete(id)))
      renew()
      yield* Deferred.succeed(ready, { id, lease, bridges: new Map(bridges), expiresAt: () => expires, renew })
      while (expires > clock.currentTimeMillisUnsafe()) {
        yield* Effect.timeoutOption(Queue.take(changes), expires - clock.currentTimeMillisUnsafe())
      }
    }).pipe(
      Effect.scoped,
      Effect.ensuring(Effect.sync(() => count--)),
      Effect.catchCause((cause) => Deferred.failCause(ready, cause)),
    )
    const keeper = yield* FiberSet.run(keepers, Effect.interruptible(keep))
    const granted = yield* Deferred.await(ready).pipe(
      Effect.mapError(({ message }) => environmentFault(task.redact(message))),
      Effect.interruptible,
      Effect.onInterrupt(() => Fiber.interrupt(keeper)),
    )
    const end = Effect.suspend(() => {
      held.delete(id)
      renew(0)
      return Effect.asVoid(Fiber.await(keeper))
    })
    const tenancy: Tenancy = { ...granted, end, renew: (next) => held.has(id) && renew(next) }
    if (keeper.pollUnsafe() === undefined) held.set(id, tenancy)
    return tenancy
  }, Effect.uninterruptible)

  return { open, find: (id: string): Tenancy | undefined => held.get(id) }
})
