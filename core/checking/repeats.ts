/** Tells chance from state that was left behind, by how the same steps fared in turn, and then in new environments. */
import type { Episode } from "../episode/episode.ts"
import { type Flaw, figure, passes, quoteFailedCalls, quoteVerdicts } from "./findings.ts"
import type { Played, Policy } from "./lane.ts"

/** Every verdict, since state that passes one evaluator of two may leave the reward as it was. */
const outcomeOf = ({ reward, verdicts, toolErrors }: Episode): string =>
  [figure(reward), toolErrors, ...verdicts.map(({ score }) => figure(score))].join()

export const fareAlike = (episodes: ReadonlyArray<Episode>): boolean => new Set(episodes.map(outcomeOf)).size <= 1

type Labelled = readonly [label: string, episode: Episode]

function contrast(one: Labelled, other: Labelled): Array<string> {
  const differs = (_: unknown, at: number) => one[1].verdicts[at]?.score !== other[1].verdicts[at]?.score
  return [one, other].flatMap(([label, episode]) => {
    const lines = [...quoteFailedCalls(episode), ...quoteVerdicts(episode, differs)]
    return (lines.length > 0 ? lines : [`the reward was ${figure(episode.reward)}`]).map((line) => `${label}: ${line}`)
  })
}

export const RESET = "`stateless` or the `reset` hook misses it."
export const OUTSIDE =
  "Look for a shared server, a path outside the work folder, or a variable of the task's own module."

/** `inTurn` were played one after another, and `inNew` after them, each in a new environment. */
export function flawsOfRepeats(
  { what, mustPass }: Policy,
  inTurn: ReadonlyArray<Played>,
  inNew: ReadonlyArray<Played>,
): Array<Flaw> {
  const all = [...inTurn, ...inNew]
  const [first, ...later] = all
  const odd = first && later.find((each) => !fareAlike([first, each]))
  if (!first || !odd) return []

  const [used, fresh] = [all.filter(({ reused }) => reused), all.filter(({ reused }) => !reused)]
  const changed = used.find((each) => !fareAlike([...fresh, each]))
  // State may take an episode or two to build up, and then it stays.
  const settled = used.slice(changed && used.indexOf(changed))
  const lasts = fareAlike(settled) && settled.length >= Math.min(2, used.length)
  if (changed && fresh[0] && fareAlike(fresh) && lasts) {
    const message = `State survives a reset: ${what} fares otherwise in an environment that was used. ${RESET}`
    return [{ kind: "survivesReset", message, evidence: contrast(["new", fresh[0]], ["used", changed]) }]
  }
  // A solution that stumbles only at first is more likely slow to warm up.
  const recovers = odd.toolErrors < first.toolErrors || (mustPass && passes(odd) && !passes(first))
  if (fareAlike(later) && !recovers) {
    const message = `State survives outside the environment: ${what} fares otherwise ever after its first time. ${OUTSIDE}`
    return [{ kind: "stateOutside", message, evidence: contrast(["before", first], ["after", odd]) }]
  }
  const message = `The score is flaky: ${what} earned ${all.map(({ reward }) => figure(reward)).join(", ")}.`
  return [{ kind: "flaky", message, evidence: contrast(["once", first], ["another time", odd]) }]
}

export function flawsOfOverlap(alone: Episode, beside: Episode): Array<Flaw> {
  if (fareAlike([alone, beside])) return []
  const message = `Episodes that run at once share state: doing nothing fares otherwise beside the solution. ${OUTSIDE}`
  return [{ kind: "seenByOthers", message, evidence: contrast(["alone", alone], ["beside it", beside]) }]
}
