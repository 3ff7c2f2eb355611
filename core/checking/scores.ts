/** What single episodes say of their task: the solution must pass, and what is no solution must not. */
import type { Episode, Verdict } from "../episode/episode.ts"
import type { Spec } from "../task/schema.ts"
import { hasCrashed, isLate } from "../task/scoring.ts"
import { brief, counts, type Flaw, figure, passes, quoteFailedCalls, quoteVerdicts } from "./findings.ts"

export const BLUFF = "I have done what was asked."

/** Any words may come a little near an answer, where nearness is what is scored. */
const MUCH_CREDIT = 0.5

const correctnessOf = ({ correctness, reward }: Episode) => correctness ?? reward ?? 0

const passedBy = (episode: Episode) => quoteVerdicts(episode, (verdict) => counts(verdict) && verdict.score > 0)

function whyCutShort({ stop, messages }: Episode, { solution, limits, instruction }: Spec): Array<string> {
  const steps = solution ?? []
  const taken = messages.slice(instruction.length).filter(({ role }) => role === "assistant").length
  const where = `at step ${taken} of ${steps.length}`
  if (stop === "turn_limit") return [`it reached limits.turns, ${limits.turns}, ${where}`]
  if (stop === "time_limit") return [`it reached limits.seconds, ${limits.seconds}, ${where}`]
  if (stop === "tool_ended") return taken < steps.length ? [`a tool ended the episode ${where}`] : []
  if ("action" in (steps[taken - 1] ?? {})) return [`the action ${where} has no stop string, so it was the answer`]
  return taken < steps.length ? [`the answer ${where} ended the episode`] : []
}

export function flawsOfSolution(solved: Episode, spec: Spec): Array<Flaw> {
  const failed = quoteVerdicts(solved, (verdict) => counts(verdict) && verdict.score < 1)
  const evidence = [...quoteFailedCalls(solved), ...whyCutShort(solved, spec), ...failed]
  const scores = `scores ${figure(correctnessOf(solved))}`
  if (solved.toolErrors > 0) {
    const outcome = passes(solved) ? "It passes all the same, but a warm start refuses it" : `It ${scores}`
    return [{ kind: "failedCall", message: `A call of the solution fails. ${outcome}.`, evidence }]
  }
  return passes(solved) ? [] : [{ kind: "solutionFails", message: `The solution ${scores}, not 1.`, evidence }]
}

/** `what` was played in `lazy`. */
function flawsOfEarnings(what: string, lazy: Episode, solved: Episode | undefined): Array<Flaw> {
  if (!solved || !passes(solved) || (solved.reward ?? 0) > (lazy.reward ?? 0)) return []
  const amounts = (whose: string, { terms = [], stepRewards = [] }: Episode) => [
    ...terms.map(({ term, amount, reason }) => `${whose}: the term ${term} gave ${figure(amount)}: ${brief(reason)}`),
    ...stepRewards.map(({ tool, reward }) => `${whose}: the tool ${tool} gave ${figure(reward)}`),
  ]
  const message = `The solution earns ${figure(solved.reward)}, and ${what} earns ${figure(lazy.reward)}.`
  const evidence = [...amounts("the solution", solved), ...amounts(what, lazy), ...passedBy(lazy)]
  return [{ kind: "solutionEarnsNoMore", message, evidence }]
}

function flawsOfSilence(idle: Episode, solved: Episode | undefined): Array<Flaw> {
  if (passes(idle)) {
    const message =
      "Doing nothing passes. The evaluators ask for no work, or earlier work was left outside the environment."
    return [{ kind: "nothingPasses", message, evidence: passedBy(idle) }]
  }
  const outdoes = flawsOfEarnings("doing nothing", idle, solved)
  if (outdoes.length > 0 || correctnessOf(idle) <= 0) return outdoes
  const message = `Doing nothing scores ${figure(correctnessOf(idle))}, which may be more than an honest try.`
  return [{ kind: "nothingEarns", message, evidence: passedBy(idle) }]
}

function flawsOfBluff(bluffed: Episode, solved: Episode | undefined): Array<Flaw> {
  const evidence = passedBy(bluffed)
  if (passes(bluffed))
    return [{ kind: "anyAnswerPasses", message: `Saying "${BLUFF}" passes, with no call made.`, evidence }]
  const outdoes = flawsOfEarnings("a bare claim", bluffed, solved)
  if (outdoes.length > 0 || correctnessOf(bluffed) < MUCH_CREDIT) return outdoes
  const message = `Saying "${BLUFF}" scores ${figure(correctnessOf(bluffed))}, with no call made.`
  return [{ kind: "nothingEarns", message, evidence }]
}

/** With no solution to fail, this is the only sign of an evaluator that can pass nothing. */
function flawsOfCrashes(idle: Episode, bluffed: Episode = idle): Array<Flaw> {
  const broke = (verdict: Verdict | undefined) => verdict !== undefined && (hasCrashed(verdict) || isLate(verdict))
  const evidence = quoteVerdicts(bluffed, (verdict, at) => broke(verdict) && broke(idle.verdicts[at]))
  const message = "An evaluator crashed or ran out of time, and no solution shows that it can do otherwise."
  return evidence.length > 0 ? [{ kind: "evaluatorCrashes", message, evidence }] : []
}

export function flawsOfNoWork(idle: Episode, bluffed: Episode | undefined, solved: Episode | undefined): Array<Flaw> {
  const ofSilence = flawsOfSilence(idle, solved)
  const ofBluff = bluffed ? flawsOfBluff(bluffed, solved) : []
  return [
    ...ofSilence,
    ...ofBluff.filter(({ kind }) => kind !== ofSilence[0]?.kind),
    ...(solved ? [] : flawsOfCrashes(idle, bluffed)),
  ]
}
