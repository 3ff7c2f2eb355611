/** Runs a task's evaluators on the agent's finished work, and joins their verdicts into a reward. */
import * as Effect from "effect/Effect"
import { forEvaluators } from "../environment/evaluators-lease.ts"
import type { Verdict } from "../episode/episode.ts"
import { shorten } from "../episode/tool-calls.ts"
import type { Work } from "./evaluators/evaluator.ts"

const REASON_CHARACTERS = 1000

/** With no weights every evaluator must pass, so the lowest score counts. With any, it is their weighted mean. */
export function rewardOf(verdicts: ReadonlyArray<{ score: number; weight?: number | undefined }>): number {
  if (verdicts.every(({ weight }) => weight === undefined)) return Math.min(...verdicts.map(({ score }) => score))
  const total = verdicts.reduce((sum, { weight = 1 }) => sum + weight, 0)
  return verdicts.reduce((sum, { score, weight = 1 }) => sum + score * weight, 0) / total
}

export const score = Effect.fnUntraced(function* (work: Work) {
  const { environment, spec, task } = work.lease
  yield* environment.check
  const { lease, check, timeUp } = yield* forEvaluators(work.lease)
  const judged = yield* Effect.forEach(spec.evaluators, (evaluator) =>
    Effect.as(timeUp(evaluator.seconds), { score: 0, reason: `did not finish within ${evaluator.seconds} s` }).pipe(
      Effect.raceFirst(evaluator.judge({ ...work, lease })),
      Effect.map((judgement) => ({ ...evaluator, ...judgement })),
    ),
  )
  // A verdict reached in a sandbox that was going down says nothing about the agent.
  yield* Effect.andThen(environment.check, check)
  const verdicts = judged.map(
    ({ name, type, score, reason }): Verdict => ({
      evaluator: name ?? type,
      score,
      reason: shorten(task.redact(reason), REASON_CHARACTERS),
    }),
  )
  const fromSteps = (work.stepRewards ?? []).reduce((sum, { reward }) => sum + reward, 0)
  return { reward: rewardOf(judged) + spec.stepRewardWeight * fromSteps, verdicts }
}, Effect.scoped)
