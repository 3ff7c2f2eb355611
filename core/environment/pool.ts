/**
 * Owns every environment and lends scoped leases. No more are alive than the budget, idle ones included,
 * and one is lent again only if its task says that it is stateless, or how to reset it.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Fault } from "../errors.ts"
import { notify } from "../progress.ts"
import type { Origin, Task } from "../task/task.ts"
import { type Environment, environmentKey, provision } from "./environment.ts"
import { runHook } from "./hooks.ts"
import { type Lease, makeLease } from "./lease.ts"

export class Pool extends Context.Service<
  Pool,
  {
    readonly budget: number
    /** `onSharedEffect` hears of each call that may have changed a shared server. */
    lease(task: Task, onSharedEffect?: () => void): Effect.Effect<Lease, Fault, Scope.Scope>
  }
>()("tiltyard/Pool") {
  /** Tasks that need a sandbox get it from the `Sandboxes` service given to this layer. */
  static readonly layer = (environments: number): Layer.Layer<Pool> => Layer.effect(Pool, makePool(environments))
}

interface Entry {
  readonly origin: Origin
  readonly key: string
  readonly environment: Environment
  readonly scope: Scope.Closeable
}

const destroy = ({ scope }: Pick<Entry, "scope">) => Scope.close(scope, Exit.void)

const isSound = ({ environment }: Entry): Effect.Effect<boolean> =>
  Effect.map(Effect.isSuccess(environment.check), (whole) => whole && environment.isSound())

const makePool = Effect.fnUntraced(function* (budget: number) {
  const services = yield* Effect.context()
  const slots = yield* Semaphore.make(budget)
  const idle: Array<Entry> = []
  let lent = 0
  yield* Effect.addFinalizer(() => Effect.forEach(idle.splice(0), destroy, { concurrency: 8 }))

  const create = Effect.fnUntraced(function* (task: Task, key: string) {
    const scope = yield* Scope.make()
    const environment = yield* provision(task).pipe(
      Scope.provide(scope),
      Effect.provideContext(services),
      Effect.interruptible,
      Effect.onError(() => destroy({ scope })),
    )
    return { origin: task.origin, key, environment, scope } satisfies Entry
  })

  const reuse = (entry: Entry, task: Task): Effect.Effect<boolean> =>
    isSound(entry).pipe(
      Effect.flatMap((sound) =>
        sound
          ? Effect.isSuccess(entry.environment.refill(task.spec(entry.environment.workdir)))
          : Effect.succeed(false),
      ),
      Effect.interruptible,
      Effect.onError(() => destroy(entry)),
    )

  /** Runs uninterruptibly, but for its slow parts, which clean up after themselves. */
  const obtain = Effect.fnUntraced(function* (task: Task) {
    const key = environmentKey(task, task.spec())
    const at = idle.findLastIndex((entry) => entry.origin === task.origin && entry.key === key)
    // With none of this kind, the idle one that has waited longest gives way if the budget is spent.
    const [taken] = at >= 0 ? idle.splice(at, 1) : idle.splice(0, Number(lent + idle.length >= budget))
    lent++
    yield* Effect.addFinalizer(() => Effect.sync(() => lent--))
    if (taken && at >= 0 && (yield* reuse(taken, task))) return taken
    if (taken) yield* destroy(taken)
    return yield* create(task, key)
  })

  const lease = Effect.fnUntraced(function* (task: Task, onSharedEffect: () => void = () => {}) {
    yield* slots.takeScoped(1)
    let keep = false
    const entry = yield* Effect.acquireRelease(obtain(task), (entry) =>
      keep ? Effect.sync(() => idle.push(entry)) : destroy(entry),
    )
    const lease = yield* makeLease(task, entry.environment, onSharedEffect)
    yield* Effect.addFinalizer(
      Effect.fnUntraced(function* (exit) {
        const cleaned = yield* lateHook(lease, "cleanup")
        const reusable = lease.spec.stateless || lease.spec.hooks.reset !== undefined
        keep =
          reusable && cleaned && Exit.isSuccess(exit) && (yield* isSound(entry)) && (yield* lateHook(lease, "reset"))
      }),
    )
    yield* runHook(lease, "prepare")
    return lease
  })

  return Pool.of({ budget, lease })
})

/** After the score is in, a hook's failure costs the environment and not the episode. */
const lateHook = (lease: Lease, name: "cleanup" | "reset"): Effect.Effect<boolean> =>
  runHook(lease, name).pipe(
    Effect.as(true),
    Effect.catch(({ message }) => Effect.as(notify(lease.task.redact(message)), false)),
  )
