/**
 * Owns every environment and lends scoped leases. No more are alive than the budget, spare ones included, and one
 * is lent again only if its task says that it is stateless, or how to reset it.
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { environmentFault, type Fault } from "../errors.ts"
import { notify } from "../progress.ts"
import type { Origin, Task } from "../task/task.ts"
import { Commons, makeCommons } from "../tools/commons.ts"
import { allHold, type Environment, provision } from "./environment.ts"
import { runHook } from "./hooks.ts"
import { type Lease, makeLease } from "./lease.ts"
import { environmentKey, isReusable } from "./needs.ts"
import { makePace } from "./pace.ts"
import { Sandboxes } from "./sandbox.ts"

export interface PoolOptions {
  /** How many spare environments to keep ready of each kind that is asked for, where the budget has room. */
  readonly warm?: number
  /** An environment that is older is not lent. */
  readonly maxAgeSeconds?: number
}

export class Pool extends Context.Service<
  Pool,
  {
    readonly budget: number
    /** How many environments are up, lent or spare. */
    started?(): number
    /**
     * Keeps no spare that would make more than this many alive. It is there only if no budget was given: then
     * `budget` is a ceiling, under which a rollout finds what fits.
     */
    keepWithin?(environments: number): void
    /** Whether a sandbox waits for room in a cluster. It is there only where that can happen. */
    isFull?(): boolean
    /** `onSharedEffect` hears of each call that may have changed a shared server. */
    lease(task: Task, onSharedEffect?: () => void): Effect.Effect<Lease, Fault, Scope.Scope>
    /** Starts the spares of this task's kind ahead of its first lease, and waits until they are ready. */
    warmUp(task: Task): Effect.Effect<void, Fault>
  }
>()("tiltyard/Pool") {
  /** Tasks that need a sandbox get it from the `Sandboxes` service given to this layer. */
  static readonly layer = (environments?: number, options: PoolOptions = {}): Layer.Layer<Pool> =>
    Layer.effect(Pool, makePool(environments, options))
}

interface Entry {
  readonly origin: Origin
  readonly key: string
  readonly scope: Scope.Closeable
  readonly started: Fiber.Fiber<Environment, Fault>
  readonly expires: number
  /** The files in its work folder, while no episode has touched them. */
  untouched: string | undefined
}

const destroy = ({ scope, started }: Entry) => Effect.andThen(Fiber.interrupt(started), Scope.close(scope, Exit.void))

const filesOf = (task: Task): string => JSON.stringify([task.spec().files])

const CEILING = 1024

const makePool = Effect.fnUntraced(function* (given: number | undefined, options: PoolOptions) {
  const { warm = 0, maxAgeSeconds = 3600 } = options
  const budget = given ?? CEILING
  const services = yield* Effect.context()
  const slots = yield* Semaphore.make(budget)
  const provided = yield* Effect.serviceOption(Commons)
  const shared = { pace: makePace(), commons: Option.isSome(provided) ? provided.value : yield* makeCommons() }
  const isFull = Option.getOrUndefined(yield* Effect.serviceOption(Sandboxes))?.isFull
  /** Ready or still starting, with the one that has waited longest first. */
  const spares: Array<Entry> = []
  let taken = 0
  let room = budget
  let started = 0
  yield* Effect.addFinalizer(() => Effect.forEach(spares.splice(0), destroy, { concurrency: 8 }))
  const background = yield* Scope.fork(yield* Effect.scope)

  const countStarted = Effect.acquireRelease(
    Effect.sync(() => started++),
    () => Effect.sync(() => started--),
  )

  const create = Effect.fnUntraced(function* (task: Task, key: string): Effect.fn.Return<Entry> {
    const scope = yield* Scope.make()
    const expires = (yield* Clock.currentTimeMillis) + maxAgeSeconds * 1000
    const starting = provision(task).pipe(
      Effect.tap(countStarted),
      Scope.provide(scope),
      Effect.provideContext(services),
      Effect.interruptible,
    )
    return {
      origin: task.origin,
      key,
      scope,
      expires,
      untouched: filesOf(task),
      started: yield* Effect.forkDetach(starting),
    }
  })

  const isYoung = (entry: Entry) => Effect.map(Clock.currentTimeMillis, (now) => now < entry.expires)

  const refill = Effect.fnUntraced(function* (entry: Entry, environment: Environment, task: Task) {
    const files = filesOf(task)
    if (entry.untouched !== files) yield* environment.refill(task.spec(environment.place))
    entry.untouched = files
  }, Effect.isSuccess)

  const isFit = (entry: Entry, task: Task): Effect.Effect<boolean> =>
    Fiber.join(entry.started).pipe(
      Effect.flatMap((environment) =>
        allHold([isYoung(entry), environment.isHealthy, refill(entry, environment, task)]),
      ),
      Effect.orElseSucceed(() => false),
    )

  const isOfKind = (task: Task, key: string) => (entry: Entry) => entry.origin === task.origin && entry.key === key

  /** Counts one environment that is not a spare, for as long as the scope lasts. */
  const countTaken = Effect.acquireRelease(
    Effect.sync(() => taken++),
    () => Effect.sync(() => taken--),
  )

  /** Runs uninterruptibly, but for the wait for a spare, which cleans up after itself. */
  const obtain = Effect.fnUntraced(function* (task: Task, key: string) {
    yield* countTaken
    while (true) {
      const ofKind = spares.filter(isOfKind(task, key))
      const spare = ofKind.find(({ started }) => started.pollUnsafe()) ?? ofKind[0]
      if (!spare) break
      spares.splice(spares.indexOf(spare), 1)
      if (yield* Effect.onError(Effect.interruptible(isFit(spare, task)), () => destroy(spare))) return spare
      yield* destroy(spare)
    }
    // With none of this kind, the spare that has waited longest gives way if the budget is spent.
    if (taken + spares.length > room) yield* Effect.forEach(spares.splice(0, 1), destroy)
    return yield* create(task, key)
  })

  const oneAtATime = yield* Semaphore.make(1)
  const topUp = Effect.fnUntraced(
    function* (task: Task, key: string) {
      while (spares.filter(isOfKind(task, key)).length < warm && taken + spares.length < room && !isFull?.()) {
        const entry = yield* create(task, key)
        // A lease may have come in between.
        if (taken + spares.length < room) spares.push(entry)
        else yield* destroy(entry)
      }
    },
    Effect.uninterruptible,
    oneAtATime.withPermit,
  )

  /** Destroys the spares that are too old, too many, or in the way of a sandbox that waits. */
  const retire = Effect.gen(function* () {
    yield* slots.takeScoped(1)
    const now = yield* Clock.currentTimeMillis
    const at = spares.findIndex(({ expires }) => expires <= now || taken + spares.length > room || isFull?.())
    if (at < 0) return false
    yield* Effect.uninterruptible(Effect.flatMap(countTaken, () => Effect.forEach(spares.splice(at, 1), destroy)))
    return true
  }).pipe(Effect.scoped, Effect.repeat({ while: (retired) => retired }))
  yield* Effect.forkIn(Effect.forever(Effect.delay(retire, "1 second")), background)

  function keepWithin(environments: number): void {
    room = Math.min(budget, environments)
  }

  /** Gives whether the environment may be lent again. */
  const tidyUp = (entry: Entry, lease: Lease, endedWell: boolean): Effect.Effect<boolean> =>
    allHold([
      lateHook(lease, "cleanup"),
      Effect.succeed(isReusable(lease.spec) && endedWell),
      isYoung(entry),
      lease.environment.isHealthy,
      lateHook(lease, "reset"),
      lease.environment.servicesAreReady,
      ...(warm > 0 ? [refill(entry, lease.environment, lease.task)] : []),
    ])

  const lease = Effect.fnUntraced(function* (task: Task, onSharedEffect: () => void = () => {}) {
    const key = environmentKey(task, task.spec())
    // A moment later, so that the lease's first call does not queue behind new processes.
    const topUpSoon = warm > 0 ? Effect.forkIn(Effect.delay(topUp(task, key), "50 millis"), background) : Effect.void
    if (warm > 0) yield* Effect.addFinalizer(() => topUpSoon)
    yield* slots.takeScoped(1)
    let keep = false
    const entry = yield* Effect.acquireRelease(obtain(task, key), (entry) =>
      keep ? Effect.sync(() => spares.push(entry)) : destroy(entry),
    )
    entry.untouched = undefined
    const environment = yield* Fiber.join(entry.started)
    const lease = yield* makeLease(task, environment, shared, onSharedEffect)
    yield* Effect.addFinalizer((exit) =>
      Effect.map(tidyUp(entry, lease, Exit.isSuccess(exit)), (mayBeLent) => {
        keep = mayBeLent
      }),
    )
    yield* runHook(lease, "prepare")
    for (const { beforeAgent = Effect.void } of lease.builtins) yield* beforeAgent
    for (const { beforeAgent } of lease.spec.evaluators) if (beforeAgent) yield* beforeAgent(lease)
    const limit = yield* environment.passedLimit
    if (limit)
      return yield* environmentFault(`The environment passed sandbox.${limit} before the agent began. Raise it.`)
    if (lease.spec.hooks.prepare && !(yield* environment.partsAreHealthy)) {
      return yield* environmentFault("The prepare hook left a server or a service dead, or still at work.")
    }
    yield* topUpSoon
    return lease
  })

  const warmUp = Effect.fnUntraced(function* (task: Task) {
    const key = environmentKey(task, task.spec())
    yield* topUp(task, key)
    const exits = yield* Fiber.awaitAll(spares.filter(isOfKind(task, key)).map(({ started }) => started))
    // One that was interrupted gave way to a lease.
    for (const exit of exits) if (!Exit.hasInterrupts(exit)) yield* exit
  })

  return Pool.of({
    budget,
    started: () => started,
    lease,
    warmUp,
    ...(given === undefined && { keepWithin }),
    ...(isFull && { isFull }),
  })
})

/** After the score is in, a hook's failure costs the environment and not the episode. */
const lateHook = (lease: Lease, name: "cleanup" | "reset"): Effect.Effect<boolean> =>
  runHook(lease, name).pipe(
    Effect.as(true),
    Effect.catch(({ message }) => Effect.as(notify(lease.task.redact(message)), false)),
  )
