/** Runs a task's evaluators on the agent's finished work, and joins their verdicts and its terms into a reward. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { forEvaluators } from "../environment/evaluators-lease.ts"
import type { Lease } from "../environment/lease.ts"
import { withinTime } from "../environment/stopwatch.ts"
import type { GroupTerm, Term, Verdict } from "../episode/episode.ts"
import { shorten } from "../episode/tool-calls.ts"
import { Fault } from "../errors.ts"
import { suggest } from "../problems.ts"
import type { Evaluator, Judgement, Work } from "./evaluators/evaluator.ts"
import type { Task } from "./task.ts"
import { termOf } from "./terms/terms.ts"

const REASON_CHARACTERS = 1000

/** Begins the reason of the term that stands for an evaluator's own reward. */
export const OWN_REWARD = "its reward is "

export const hasCrashed = ({ reason }: Pick<Verdict, "reason">): boolean => /^(threw|gave no score): /.test(reason)

const LATE = "did not finish within "

export const isLate = ({ reason }: Pick<Verdict, "reason">): boolean => reason.startsWith(LATE)

const counts = ({ weight }: Pick<Evaluator, "weight">) => weight !== 0

/**
 * With no weights every evaluator must pass, so the lowest score counts. With any, it is their weighted mean. One whose
 * weight is 0 is as if it were not there.
 */
export function rewardOf(all: ReadonlyArray<{ score: number; weight?: number | undefined }>): number {
  const verdicts = all.filter(counts)
  if (verdicts.every(({ weight }) => weight === undefined)) return Math.min(...verdicts.map(({ score }) => score))
  const total = verdicts.reduce((sum, { weight = 1 }) => sum + weight, 0)
  return verdicts.reduce((sum, { score, weight = 1 }) => sum + score * weight, 0) / total
}

function termsOf({ name, type, terms }: Evaluator, work: Work, judgement: Judgement): Array<Term | GroupTerm> {
  const { score, reward = score } = judgement
  const own = reward === score ? [] : [{ term: name ?? type, amount: reward - score, reason: OWN_REWARD + reward }]
  return [...own, ...(terms?.(work, judgement) ?? [])]
}

/** The name of a term or an evaluator whose reward is known only with the task's whole group. */
export function whatNeedsGroup(task: Task): string | undefined {
  if (task.split !== "train") return undefined
  const { terms, evaluators } = task.spec()
  const found =
    terms.find(({ type }) => type === "curiosity") ?? evaluators.find((each) => counts(each) && each.needsGroup)
  return found && (found.name ?? found.type)
}

/** A server's tools are known only once it runs. A term for a misspelt one would never be given. */
function checkToolsOfTerms({ spec, tools, actors }: Lease): Effect.Effect<void, Fault> {
  for (const term of spec.terms) {
    if (!("tool" in term) || term.tool === undefined) continue
    const known = spec.actions ? actors.map(({ name }) => name) : [...tools.keys()]
    if (known.includes(term.tool)) continue
    const message = `The term "${term.name ?? term.type}" names the tool "${term.tool}", which the task lacks.`
    return Effect.fail(new Fault({ by: "evaluator", message: message + suggest(term.tool, known) }))
  }
  return Effect.void
}

export interface Judged extends Judgement {
  readonly evaluator: Evaluator
}

/** Its reason is fit to be stored. */
export const judgeWith = Effect.fnUntraced(function* (
  evaluator: Evaluator,
  work: Work,
): Effect.fn.Return<Judged, Fault> {
  const { result } = yield* withinTime(evaluator.seconds, evaluator.judge(work))
  const late = (): Judgement => ({ score: 0, reason: `${LATE}${evaluator.seconds} s` })
  const judgement = Option.getOrElse(result, late)
  return { evaluator, ...judgement, reason: shorten(work.lease.task.redact(judgement.reason), REASON_CHARACTERS) }
})

export const score = Effect.fnUntraced(function* (work: Work) {
  const { environment, spec } = work.lease
  yield* environment.check
  yield* checkToolsOfTerms(work.lease)
  const { lease, check } = yield* forEvaluators(work.lease)
  const judged = yield* Effect.forEach(spec.evaluators, (evaluator) => judgeWith(evaluator, { ...work, lease }))
  // A verdict reached in a sandbox that was going down says nothing about the agent.
  yield* Effect.andThen(environment.check, check)
  return yield* rewardFrom(work, judged)
}, Effect.scoped)

/** `rewards` is for the episode's trace, and the rest for the episode. */
export const rewardFrom = Effect.fnUntraced(function* (work: Work, judged: ReadonlyArray<Judged>) {
  const { spec, task } = work.lease
  const verdicts = judged.map(
    ({ evaluator: { name, type, weight }, score, reason }): Verdict => ({
      evaluator: name ?? type,
      score,
      reason,
      ...(weight === 0 && { weight }),
    }),
  )
  const correctness = rewardOf(judged.map(({ evaluator: { weight }, score }) => ({ score, weight })))
  const all =
    task.split === "train" || spec.heldOutTerms
      ? [
          ...judged.flatMap((each) => (counts(each.evaluator) ? termsOf(each.evaluator, work, each) : [])),
          ...spec.terms.map((term) => termOf(term, work, correctness === 1)),
        ]
      : []
  const terms = all.filter((term) => "amount" in term)
  // Held-out episodes are compared with no group.
  const groupTerms = task.split === "train" ? all.filter((term) => "share" in term) : []
  const fromSteps = work.stepRewards.reduce((sum, { reward }) => sum + reward, 0)
  const reward = terms.reduce((sum, { amount }) => sum + amount, correctness + spec.stepRewardWeight * fromSteps)
  if (!Number.isFinite(Math.fround(reward))) {
    return yield* new Fault({ by: "evaluator", message: `The reward is ${reward}, which no 32-bit float holds.` })
  }
  return {
    reward,
    verdicts,
    ...(all.length + work.stepRewards.length > 0 && { correctness }),
    ...(terms.length > 0 && { terms }),
    ...(groupTerms.length > 0 && { groupTerms }),
    ...(judged.some(({ reward }) => reward !== undefined) && { rewards: judged.map(({ reward = null }) => reward) }),
  }
})
