/**
 * The state that trajectories have in tools: a lease for each tool that one has used. Its actions run in the order of
 * their coming. Once its state is gone it gets an error, and no fresh state, until its caller finishes it.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Lease } from "../../environment/lease.ts"
import { Pool } from "../../environment/pool.ts"
import { environmentFault, type Fault } from "../../errors.ts"
import type { Task } from "../../task/task.ts"

/** Remembers, past the server's end, which trajectories have had state and are not finished. */
export interface Roll {
  readonly earlier: ReadonlyArray<string>
  add(id: string): void
  remove(id: string): void
}

export interface TrajectoryLimits {
  /** The most leases that trajectories may hold. */
  readonly environments: number
  /** How long one may be idle. */
  readonly expirySeconds: number
  /** How long a new one waits for room. */
  readonly waitSeconds: number
}

interface Trajectory {
  readonly turn: Semaphore.Semaphore
  readonly held: Map<Task, { readonly lease: Lease; readonly scope: Scope.Closeable }>
  /** Its actions that run or wait. */
  users: number
  usedAt: number
}

const MOST_REMEMBERED = 1_000_000
const STARTS_AT_ONCE = 8

export const makeTrajectories = Effect.fnUntraced(function* (limits: TrajectoryLimits, roll?: Roll) {
  const pool = yield* Pool
  const clock = yield* Clock.Clock
  const leases = yield* Scope.fork(yield* Effect.scope, "parallel")
  const [room, starts] = [yield* Semaphore.make(limits.environments), yield* Semaphore.make(STARTS_AT_ONCE)]
  const open = new Map<string, Trajectory>()
  const gone = new Map(roll?.earlier.map((id) => [id, "was lost when the server stopped"]))
  const expired = `expired after ${limits.expirySeconds} s without an action`

  /** Runs `work` once the trajectory's earlier actions have ended. */
  const inTurn = <A, E>(id: string, work: (trajectory: Trajectory) => Effect.Effect<A, E>) =>
    Effect.acquireUseRelease(
      Effect.sync(() => {
        const trajectory = open.get(id) ?? { turn: Semaphore.makeUnsafe(1), held: new Map(), users: 0, usedAt: 0 }
        open.set(id, trajectory)
        trajectory.users++
        return trajectory
      }),
      (trajectory) => trajectory.turn.withPermit(Effect.suspend(() => work(trajectory))),
      (trajectory) =>
        Effect.sync(() => {
          trajectory.usedAt = clock.currentTimeMillisUnsafe()
          if (--trajectory.users === 0 && trajectory.held.size === 0) open.delete(id)
        }),
    )

  const release = ({ held }: Trajectory) =>
    Effect.suspend(() => {
      const scopes = [...held.values()].map(({ scope }) => scope)
      held.clear()
      return Effect.uninterruptible(Effect.forEach(scopes, (scope) => Scope.close(scope, Exit.void), { discard: true }))
    })

  function forget(id: string): void {
    gone.delete(id)
    roll?.remove(id)
  }

  const lose = (id: string, trajectory: Trajectory, how: string) =>
    Effect.suspend(() => {
      gone.set(id, how)
      if (gone.size > MOST_REMEMBERED) forget(gone.keys().next().value ?? "")
      return release(trajectory)
    })

  const takeRoom = Effect.timeoutOrElse(room.takeScoped(1), {
    duration: limits.waitSeconds * 1000,
    orElse: () =>
      environmentFault(
        `All ${limits.environments} environments were held by other trajectories for ${limits.waitSeconds} s. Finish trajectories, or raise --environments.`,
      ),
  })

  const leaseFor = Effect.fnUntraced(function* (id: string, { held }: Trajectory, task: Task) {
    const known = held.get(task)
    if (known) return known.lease
    const scope = yield* Scope.fork(leases)
    const lease = yield* Effect.andThen(takeRoom, starts.withPermit(pool.lease(task))).pipe(
      Scope.provide(scope),
      Effect.onError(() => Scope.close(scope, Exit.void)),
    )
    held.set(task, { lease, scope })
    roll?.add(id)
    return lease
  })

  const isStale = ({ usedAt }: Trajectory) => clock.currentTimeMillisUnsafe() - usedAt >= limits.expirySeconds * 1000
  const expire = Effect.suspend(() =>
    Effect.forEach(
      [...open].filter(([, trajectory]) => trajectory.users === 0 && isStale(trajectory)),
      ([id]) => inTurn(id, (one) => (one.held.size > 0 && isStale(one) ? lose(id, one, expired) : Effect.void)),
      { concurrency: STARTS_AT_ONCE, discard: true },
    ),
  )
  yield* Effect.forkScoped(Effect.forever(Effect.delay(expire, Math.min(limits.expirySeconds * 250, 5000))))

  return {
    count: () => ({ open: open.size, gone: gone.size }),
    /** An action that is interrupted leaves the state unknown, and must then run `cutShort`, which loses it. */
    use: <A>(
      id: string,
      task: Task,
      work: (lease: Lease, cutShort: Effect.Effect<void>) => Effect.Effect<A, Fault>,
    ): Effect.Effect<A, Fault> =>
      inTurn(
        id,
        Effect.fnUntraced(function* (trajectory) {
          const how = gone.get(id)
          if (how) return yield* environmentFault(`This trajectory's state ${how}. Finish it, or use another id.`)
          const lease = yield* leaseFor(id, trajectory, task)
          yield* lease.environment.check
          return yield* work(lease, lose(id, trajectory, "was lost with an action cut short"))
        }),
      ),
    finish: (id: string): Effect.Effect<void> =>
      Effect.suspend(() =>
        open.has(id) || gone.has(id)
          ? inTurn(id, (trajectory) => Effect.map(release(trajectory), () => forget(id)))
          : Effect.void,
      ),
  }
})
