/** One step's update, with the checks that the trainer and the engine agree on tokens and weights. */
import * as Effect from "effect/Effect"
import { RunFailed } from "../errors.ts"
import { notify, waitingFor } from "../progress.ts"
import type { Settings } from "../run/settings.ts"
import { sum } from "../sum.ts"
import { traced } from "../tracing.ts"
import { type Group, makeBatch, sampledTokens } from "./batch.ts"
import { stalenessBound, stalenessOf } from "./staleness.ts"
import { Trainer } from "./trainer.ts"

/** Rounding, even in bfloat16, stays far below this mean gap. Tokens that differ do not. */
export const MOST_LOGPROB_GAP = 0.1
/** Past this the typical importance weight is off by half or more. */
const FAR_STALE_GAP = 0.5

export const update = Effect.fnUntraced(function* (groups: ReadonlyArray<Group>, step: number, settings: Settings) {
  const trainer = yield* Trainer
  const episodes = groups.flatMap((group) => group.episodes)
  const scored = episodes.filter(({ reward }) => reward !== null)
  const staleness = scored.reduce((most, episode) => Math.max(most, stalenessOf(episode)), 0)
  if (staleness > stalenessBound(settings)) {
    return yield* new RunFailed({
      message: `Step ${step} has tokens of version ${step - 1 - staleness}, so the engine did not take the newer weights.`,
    })
  }

  const batch = makeBatch(groups, settings)
  const reinforce = () => traced("update", { step }, trainer.reinforce(batch, step, settings))
  const metrics = batch.rows.length > 0 ? yield* reinforce().pipe(waitingFor("the trainer")) : undefined
  const gap = metrics?.meanLogprobGap ?? 0
  if (gap > MOST_LOGPROB_GAP) {
    return yield* new RunFailed({
      message: `At step ${step} the trainer's log-probabilities differ from the engine's by ${gap.toFixed(3)} a token, so they do not see the same tokens or weights.`,
    })
  }
  const { meanStaleGap = 0 } = metrics ?? {}
  if (meanStaleGap > FAR_STALE_GAP) {
    yield* notify(
      `Warning: at step ${step} the engine's log-probabilities of stale tokens are ${meanStaleGap.toFixed(2)} a token from the trainer's. Lower the learning rate or maxStaleness.`,
    )
  }
  return {
    reward: scored.length > 0 ? sum(scored.map(({ reward }) => reward ?? 0)) / scored.length : null,
    faults: episodes.length - scored.length,
    refilled: groups.length - settings.groups,
    trainedOn: batch.rows.length,
    sampledTokens: sampledTokens(scored),
    staleness,
    ...metrics,
  }
})
