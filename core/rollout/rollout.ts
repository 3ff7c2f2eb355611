/** From requests to scored episodes. Every request that it takes leaves it exactly once. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Stream from "effect/Stream"
import { Pool } from "../environment/pool.ts"
import { Engine } from "../episode/engine.ts"
import type { Episode } from "../episode/episode.ts"
import { withOwnIds } from "../episode/ledger.ts"
import { RunFailed } from "../errors.ts"
import { report } from "../progress.ts"
import { runEpisode } from "./attempts.ts"
import type { Bounds } from "./controller.ts"
import { defaultFaultPolicy, type FaultPolicy, mostlyFaults, watchFaults } from "./fault-policy.ts"
import { Gate } from "./gate.ts"
import type { Request } from "./request.ts"
import { makeSteeredStages } from "./steering.ts"

export interface RolloutOptions {
  /** Fixes the most episodes in a stage. One that is left out finds its own size. */
  readonly stages?: Bounds["fixed"]
  readonly faults?: Partial<FaultPolicy>
  /** Gets each episode before the stream does, and also those that an interruption cancels. */
  readonly record?: (episode: Episode) => Effect.Effect<void, RunFailed>
}

/** An episode's record takes several times the memory that the episode does, and thousands may end at once. */
const MOST_BEING_RECORDED = 64

/** One set of stages, for as many streams as the scope sees. What they learn about their sizes carries over. */
export const makeRollout = Effect.fnUntraced(function* (options: RolloutOptions) {
  const [pool, engine] = [yield* Pool, yield* Engine]
  const stages = yield* makeSteeredStages(options.stages ?? {})
  const policy = { ...defaultFaultPolicy, ...options.faults }
  const stopped = yield* Deferred.make<string>()
  const { record = () => Effect.void } = options
  const recording = new Gate(MOST_BEING_RECORDED, () => 0)
  const whyStop = watchFaults(policy.window)
  // Interrupted all at once and awaited, so that none is let in to take the place of another that is leaving.
  const underWay = yield* FiberSet.make<Episode, RunFailed>()

  const watch = Effect.fnUntraced(function* (episode: Episode, { faultedBefore }: Request) {
    yield* report({ type: "episode", reward: episode.reward, stop: episode.stop })
    const cause = faultedBefore ? undefined : whyStop(episode.fault)
    if (cause) yield* Deferred.succeed(stopped, cause)
  })

  const means = { pool, engine, stages, policy, cancelled: Deferred.await(stopped), record, recording }
  const start = (request: Request, onAdmitted: Effect.Effect<unknown> = Effect.void) =>
    FiberSet.run(
      underWay,
      Effect.tap(runEpisode(request, means, onAdmitted), (episode) => watch(episode, request)),
    )

  const failIfStopped = Effect.suspend(() =>
    Deferred.isDoneUnsafe(stopped) ? Effect.flatMap(Deferred.await(stopped), fail) : Effect.void,
  )

  /** The next request is taken only once this one has been let in. */
  const admit = Effect.fnUntraced(function* (request: Request) {
    // While a stream shuts down it may hand over one more request, which is dropped here.
    yield* Effect.yieldNow
    const admitted = yield* Deferred.make<void>()
    const fiber = yield* start(request, Deferred.succeed(admitted, undefined))
    fiber.addObserver(() => Deferred.doneUnsafe(admitted, Effect.void))
    return yield* Effect.as(Deferred.await(admitted), fiber)
  })

  /** `scored` counts the episodes of the same work that an earlier run has scored. */
  function stream<E, R>(requests: Stream.Stream<Request, E, R>, scored = 0): Stream.Stream<Episode, E | RunFailed, R> {
    // A short stream may end before there are enough episodes to stop it on the way.
    const own: Array<Episode["fault"]> = []
    const failAtTheEnd = Effect.suspend(() => {
      const cause = scored < own.length ? mostlyFaults([...Array(scored).fill(null), ...own]) : undefined
      return cause ? fail(cause) : Effect.void
    })
    return requests.pipe(
      Stream.interruptWhen(Deferred.await(stopped)),
      Stream.rechunk(1),
      Stream.takeWhile(() => !Deferred.isDoneUnsafe(stopped)),
      Stream.mapEffect(admit),
      // One more than can be let in, whose wait shows that the budget is what holds the rollout back.
      Stream.mapEffect(Fiber.join, { concurrency: pool.budget + 1, unordered: true }),
      Stream.tap(({ fault }) => Effect.sync(() => own.push(fault) > policy.window && own.shift())),
      Stream.concat(Stream.fromEffectDrain(Effect.andThen(failIfStopped, failAtTheEnd))),
    )
  }

  return {
    read: stages.read,
    /** Interrupting it cancels the episode. */
    play: (request: Request): Effect.Effect<Episode, RunFailed> =>
      Effect.acquireUseRelease(start(request), Fiber.join, Fiber.interrupt),
    /** Starts all at once, and gives their episodes in the order of the requests. */
    playAll: (requests: Iterable<Request>): Effect.Effect<Array<Episode>, RunFailed> =>
      Effect.forEach(requests, (request) => start(request)).pipe(
        Effect.flatMap(Fiber.joinAll),
        Effect.tap(failIfStopped),
      ),
    stream,
  }
})

export type Rollout = Effect.Success<ReturnType<typeof makeRollout>>

const fail = (message: string) => Effect.fail(new RunFailed({ message }))

/**
 * Episodes come out as they end, in any order. When most are faults, those under way come out as
 * cancelled, no more requests are taken, and the stream fails with the cause.
 */
export const rollout = <E, R>(
  requests: Stream.Stream<Request, E, R>,
  options: RolloutOptions = {},
): Stream.Stream<Episode, E | RunFailed, R | Pool | Engine> =>
  Stream.unwrap(Effect.map(makeRollout(options), ({ stream }) => stream(requests))).pipe(
    Stream.map((episode) => ({ ...episode, sequences: episode.sequences.map(withOwnIds) })),
  )
