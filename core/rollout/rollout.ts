/** The stream from requests to scored episodes. Every request that it takes leaves it exactly once. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Stream from "effect/Stream"
import { Pool } from "../environment/pool.ts"
import type { Engine } from "../episode/engine.ts"
import type { Episode } from "../episode/episode.ts"
import { RunFailed } from "../errors.ts"
import { report } from "../progress.ts"
import { runEpisode } from "./attempts.ts"
import { defaultFaultPolicy, type FaultPolicy, mostlyFaults } from "./fault-policy.ts"
import type { Request } from "./request.ts"
import { makeStages, type StageLimits } from "./stages.ts"

export interface RolloutOptions {
  /** The most episodes in each stage. By default 8 acquire, 8 evaluate, and all that have an environment run. */
  readonly stages?: { readonly [Stage in keyof StageLimits]?: number | undefined }
  readonly faults?: Partial<FaultPolicy>
  /** Gets each episode before the stream does, and also those that an interruption cancels. */
  readonly record?: (episode: Episode) => Effect.Effect<void, RunFailed>
}

/**
 * Episodes come out as they end, in any order. When most are faults, those under way come out as
 * cancelled, no more requests are taken, and the stream fails with the cause.
 */
export const rollout = <E, R>(
  requests: Stream.Stream<Request, E, R>,
  options: RolloutOptions = {},
): Stream.Stream<Episode, E | RunFailed, R | Pool | Engine> =>
  Effect.gen(function* () {
    const { budget } = yield* Pool
    const { acquire = 8, run = budget, evaluate = 8 } = options.stages ?? {}
    const inStage = yield* makeStages({ acquire, run, evaluate })
    const policy = { ...defaultFaultPolicy, ...options.faults }
    const stopped = yield* Deferred.make<string>()
    const { record = () => Effect.void } = options
    const recent: Array<Episode["fault"]> = []

    const watch = Effect.fnUntraced(function* (episode: Episode) {
      yield* report({ type: "episode", reward: episode.reward })
      if (recent.push(episode.fault) > policy.window) recent.shift()
      const cause = recent.length * 4 >= policy.window ? mostlyFaults(recent) : undefined
      if (cause) yield* Deferred.succeed(stopped, cause)
    })
    const failIfStopped = Effect.gen(function* () {
      // A short stream may end before there are enough episodes to stop it on the way.
      const message = Deferred.isDoneUnsafe(stopped) ? yield* Deferred.await(stopped) : mostlyFaults(recent)
      if (message) return yield* new RunFailed({ message })
    })

    // While `mapEffect` shuts down it may start one more request, and does not wait for it. So episodes run in a
    // set that is interrupted all at once and awaited, and such a request is dropped at its first yield.
    const underWay = yield* FiberSet.make<Episode, RunFailed>()
    const play = Effect.fnUntraced(function* (request: Request) {
      yield* Effect.yieldNow
      const episode = Effect.tap(runEpisode(request, inStage, policy, Deferred.await(stopped), record), watch)
      return yield* Fiber.join(yield* FiberSet.run(underWay, episode))
    })

    return requests.pipe(
      Stream.interruptWhen(Deferred.await(stopped)),
      Stream.rechunk(1),
      Stream.takeWhile(() => !Deferred.isDoneUnsafe(stopped)),
      Stream.mapEffect(play, { concurrency: budget, unordered: true }),
      Stream.concat(Stream.fromEffectDrain(failIfStopped)),
    )
  }).pipe(Stream.unwrap)
