/** Takes one request to one episode. Each attempt holds one lease, and gives it back before anything else follows. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { unlessStalled } from "../environment/lateness.ts"
import type { Lease } from "../environment/lease.ts"
import type { Pool } from "../environment/pool.ts"
import { play } from "../episode/agent-loop.ts"
import type { Engine } from "../episode/engine.ts"
import type { Episode, EpisodeFault, Scoring } from "../episode/episode.ts"
import { Transcript } from "../episode/transcript.ts"
import { score } from "../task/scoring.ts"
import { traced } from "../tracing.ts"
import { type FaultPolicy, retryDelay } from "./fault-policy.ts"
import type { Gate } from "./gate.ts"
import type { Passage } from "./passage.ts"
import type { Request } from "./request.ts"
import type { Stages } from "./stages.ts"
import { Timeline } from "./timeline.ts"

type Outcome = Pick<Episode, "reward" | "verdicts" | "correctness" | "terms" | "groupTerms" | "stop" | "fault">

const CANCELLED: Outcome = { reward: null, verdicts: [], stop: "cancelled", fault: null }

const within = (engine: Engine["Service"], { contextLength = Number.POSITIVE_INFINITY }: Request) =>
  engine.kind === "tokens" && contextLength < engine.contextLength ? { ...engine, contextLength } : engine

interface Means<E> {
  readonly pool: Pool["Service"]
  readonly engine: Engine["Service"]
  readonly stages: Stages
  readonly policy: FaultPolicy
  /** When this completes first, the episode ends where it is. */
  readonly cancelled: Effect.Effect<unknown>
  /** Gets the episode even if it is interrupted. */
  readonly record: (episode: Episode) => Effect.Effect<void, E>
  readonly recording: Gate
}

/** What one request's attempts have come to so far. */
class Attempts {
  readonly retried: Array<EpisodeFault> = []
  readonly timeline = new Timeline()
  /** Those of the latest attempt. */
  transcript = new Transcript()
  scoring: Scoring | undefined
  changedShared = false
  readonly request: Request
  readonly means: Means<unknown>

  constructor(request: Request, means: Means<unknown>) {
    this.request = request
    this.means = means
  }
}

export function runEpisode<E>(
  request: Request,
  means: Means<E>,
  onAdmitted: Effect.Effect<unknown>,
): Effect.Effect<Episode, E> {
  const { id, task, step, onlooker, peer } = request
  const so = new Attempts(request, means)
  const finish = (outcome: Outcome) => {
    peer?.leave()
    const recorded = Effect.suspend(() => {
      const episode = episodeOf(so, outcome)
      return Effect.as(onlooker ? Effect.void : means.record(episode), episode)
    })
    return means.recording.through(0, recorded)
  }
  const whole = traced("episode", { id, task: task.id, step }, untilSettled(so, onAdmitted), (outcome) => ({
    stop: outcome.stop,
    retries: so.retried.length,
    ...(outcome.fault ? { fault: outcome.fault.by } : { reward: outcome.reward }),
  }))
  const called = request.cancelled ? Effect.raceFirst(means.cancelled, request.cancelled) : means.cancelled
  return Effect.uninterruptibleMask((restore) =>
    restore(Effect.raceFirst(Effect.as(called, CANCELLED), whole)).pipe(
      Effect.onInterrupt(() => Effect.ignore(finish(CANCELLED))),
      Effect.flatMap(finish),
    ),
  )
}

/** Each attempt is let in anew, since a fault may have shown that fewer fit. A retry goes before others of its rank. */
const untilSettled = Effect.fnUntraced(function* (
  so: Attempts,
  onAdmitted: Effect.Effect<unknown>,
): Effect.fn.Return<Outcome> {
  const { rank = so.request.step, peer } = so.request
  while (true) {
    const outcome = yield* so.means.stages.admit(rank - (so.retried.length > 0 ? 0.25 : 0), so.timeline, (passage) =>
      Effect.andThen(onAdmitted, tryOnce(so, passage)),
    )
    if (outcome) return peer ? yield* peer.settle(outcome) : outcome
  }
})

/** Gives nothing if there is to be another. It waits for that in its place, so an outage draws no more requests in. */
const tryOnce = (so: Attempts, passage: Passage): Effect.Effect<Outcome | undefined> =>
  Effect.catch(Effect.scoped(attempt(so, passage)), ({ by, message }): Effect.Effect<Outcome | undefined> => {
    const { request, means, retried, changedShared } = so
    const fault = { by, message: request.task.redact(message) }
    const delay = request.onlooker?.hasPassedOn() ? undefined : retryDelay(means.policy, retried.length, changedShared)
    if (delay === undefined) return Effect.succeed({ reward: null, verdicts: [], stop: "fault", fault })
    retried.push(fault)
    return Effect.as(Effect.sleep(delay), undefined)
  })

const attempt = (so: Attempts, passage: Passage) =>
  Effect.suspend(() => {
    so.transcript = new Transcript()
    so.scoring = undefined
    return Effect.flatMap(leaseInTime(so, passage), (lease) => {
      const work = playAndScore(so, passage, lease)
      return lease.environment.stalledMillis ? unlessStalled(work, [lease.environment]) : work
    })
  })

/** On a full cluster, an episode that is early gives its environment back: the weights may wait for one that has none. */
const leaseInTime = Effect.fnUntraced(function* (so: Attempts, passage: Passage) {
  const [{ task, notBefore, onlooker }, { pool }] = [so.request, so.means]
  const onSharedEffect = () => {
    so.changedShared = true
    onlooker?.onSharedEffect()
  }
  const acquire = passage.inStage("acquire", pool.lease(task, onSharedEffect))
  if (!notBefore) return yield* acquire
  if (!pool.isFull) return yield* Effect.tap(acquire, passage.forWeights(notBefore))

  const early = yield* Scope.fork(yield* Effect.scope)
  const lease = yield* Scope.provide(acquire, early)
  const looking = Effect.delay(
    Effect.sync(() => !so.changedShared && pool.isFull?.()),
    "1 second",
  )
  const gaveWay = Effect.repeat(looking, { until: Boolean, schedule: Schedule.forever })
  if (!(yield* passage.forWeights(Effect.raceFirst(Effect.as(notBefore, false), gaveWay)))) return lease
  yield* Scope.close(early, Exit.void)
  return yield* Effect.andThen(passage.forWeights(notBefore), acquire)
})

const playAndScore = Effect.fnUntraced(function* (so: Attempts, passage: Passage, lease: Lease) {
  const stop = yield* passage.inStage(
    "run",
    Effect.suspend(() => playOnEngine(so, passage, lease)),
  )
  if (so.request.onlooker) return yield* Effect.as(lease.environment.check, { ...CANCELLED, stop })
  const { messages, answer, turns, stepRewards } = so.transcript
  so.scoring = { prompt: lease.spec.instruction.length, stop, ...(turns[0]?.inThought && { inThought: true }) }
  const work = { lease, messages, answer, turns, stop, stepRewards }
  const { rewards, ...scored } = yield* passage.inStage("evaluate", score(work))
  if (rewards) so.scoring = { ...so.scoring, rewards }
  return { ...scored, stop, fault: null } satisfies Outcome
})

function playOnEngine({ request, means: { engine }, transcript }: Attempts, passage: Passage, lease: Lease) {
  const playOn = (chosen: Engine["Service"]) => {
    const meter = request.onlooker?.follow(transcript, passage) ?? passage
    return play(lease, { ...request, engine: within(chosen, request) }, transcript, meter)
  }
  const own = request.engine?.(lease)
  const replica: Effect.Effect<Engine["Service"], never, Scope.Scope> | undefined = engine.forEpisode
  return own || !replica ? playOn(own ?? engine) : Effect.scoped(Effect.flatMap(replica, playOn))
}

function episodeOf({ request, transcript, timeline, retried, scoring }: Attempts, outcome: Outcome): Episode {
  const { id, task, group, step, tokens: tokenLimit } = request
  const { messages, calls, stepRewards, toolset } = transcript
  const times = timeline.read()
  return {
    id,
    task: task.id,
    group,
    step,
    split: task.split,
    ...outcome,
    ...(stepRewards.length > 0 && { stepRewards }),
    retried,
    toolErrors: calls.filter(({ isError }) => isError).length,
    messages,
    sequences: transcript.conversation?.sequences() ?? [],
    ...(times && { trace: { ...times, calls, ...(tokenLimit && { tokenLimit }), ...(scoring && { scoring }) } }),
    ...(toolset && { toolset: toolset() }),
  }
}
