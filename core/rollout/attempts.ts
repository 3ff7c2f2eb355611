/** Takes one request to one episode. Each attempt holds one lease, and gives it back before anything else follows. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { Pool } from "../environment/pool.ts"
import { play, Transcript } from "../episode/agent-loop.ts"
import { Engine } from "../episode/engine.ts"
import type { Episode, EpisodeFault } from "../episode/episode.ts"
import { score } from "../task/scoring.ts"
import { type FaultPolicy, retryDelay } from "./fault-policy.ts"
import type { Request } from "./request.ts"
import type { InStage } from "./stages.ts"

type Outcome = Pick<Episode, "reward" | "verdicts" | "stop" | "fault">

const CANCELLED: Outcome = { reward: null, verdicts: [], stop: "cancelled", fault: null }

/** When `cancelled` completes first, the episode ends where it is. `record` gets it even if this is interrupted. */
export const runEpisode = Effect.fnUntraced(function* <E>(
  request: Request,
  inStage: InStage,
  policy: FaultPolicy,
  cancelled: Effect.Effect<unknown>,
  record: (episode: Episode) => Effect.Effect<void, E>,
): Effect.fn.Return<Episode, E, Pool | Engine> {
  const pool = yield* Pool
  const engine = yield* Engine
  const { id, task, group, step } = request
  const retried: Array<EpisodeFault> = []
  let transcript = new Transcript()
  let changedShared = false
  const onSharedEffect = () => {
    changedShared = true
  }

  const attempt = Effect.gen(function* () {
    transcript = new Transcript()
    const lease = yield* inStage("acquire", () => pool.lease(task, onSharedEffect))
    const player = { ...request, engine: request.engine?.(lease) ?? engine }
    const stop = yield* inStage("run", (onWait) => play(lease, player, transcript, onWait))
    const { messages, answer } = transcript
    const scored = yield* inStage("evaluate", () => score({ lease, messages, answer }))
    return { ...scored, stop, fault: null } satisfies Outcome
  }).pipe(Effect.scoped)

  const attempts = Effect.gen(function* (): Effect.fn.Return<Outcome> {
    while (true) {
      const result = yield* Effect.result(attempt)
      if (Result.isSuccess(result)) return result.success
      const fault = { by: result.failure.by, message: task.redact(result.failure.message) }
      const delay = retryDelay(policy, retried.length, changedShared)
      if (delay === undefined) return { reward: null, verdicts: [], stop: "fault", fault }
      retried.push(fault)
      yield* Effect.sleep(delay)
    }
  })

  const finish = (outcome: Outcome) => {
    const { messages, toolErrors } = transcript
    const ended = { ...outcome, retried, toolErrors, messages, sequences: transcript.sequences() }
    const episode: Episode = { id, task: task.id, group, step, split: task.split, ...ended }
    return Effect.as(record(episode), episode)
  }
  return yield* Effect.uninterruptibleMask((restore) =>
    restore(Effect.raceFirst(Effect.as(cancelled, CANCELLED), attempts)).pipe(
      Effect.onInterrupt(() => Effect.ignore(finish(CANCELLED))),
      Effect.flatMap(finish),
    ),
  )
})
