/** Which stored verdict stands for an evaluator that is not run again. */

import type { Verdict } from "../episode/episode.ts"
import type { Manifest, ScoredBy } from "../run/record.ts"
import type { StoredEpisode } from "../run/stored-episode.ts"
import type { Evaluator } from "../task/evaluators/evaluator.ts"
import { hasCrashed, isLate, type Judged, OWN_REWARD } from "../task/scoring.ts"

export const nameOf = ({ name, type }: Evaluator): string => name ?? type

export const keepFlag = (name: string): string => `--keep ${/^[\w.-]+$/.test(name) ? name : JSON.stringify(name)}`

/** A training run may be resumed with other evaluators. Gives nothing if those of this episode were not recorded. */
export function scoredByAt(manifest: Manifest, { trace }: StoredEpisode): ScoredBy | undefined {
  if (!trace) return undefined
  const starts = [...(manifest.earlier ?? []), manifest]
  return (starts.findLast(({ startedAt }) => Date.parse(startedAt) <= trace.began) ?? starts[0])?.scoredBy
}

/** The place in `then` of what is `at` in `now`. Equal ones are taken in their order, so there must be as many. */
function placeAmong(then: ReadonlyArray<unknown>, now: ReadonlyArray<unknown>, at: number): number | undefined {
  const placesIn = (all: ReadonlyArray<unknown>) => [...all.keys()].filter((place) => all[place] === now[at])
  const [before, after] = [placesIn(then), placesIn(now)]
  return before.length === after.length ? before[after.indexOf(at)] : undefined
}

/**
 * The place among the stored verdicts of the evaluator that was just what the one `at` is now. Functions from one
 * factory have one text, and so one digest: only their names and their order tell them apart.
 */
export function placeOfSame({ evaluators: then }: ScoredBy, { evaluators: now }: ScoredBy, at: number) {
  if (now[0]?.name === undefined) return now[0]?.digest === then[0]?.digest ? at : undefined
  const by = (key: (each: (typeof now)[number]) => string) => placeAmong(then.map(key), now.map(key), at)
  const isAlone = now.filter(({ digest }) => digest === now[at]?.digest).length === 1
  return by(({ digest, name }) => digest + name) ?? (isAlone ? by(({ digest }) => digest) : undefined)
}

/** The same by name alone. */
export const placeOfNamed = (verdicts: ReadonlyArray<Verdict>, evaluators: ReadonlyArray<Evaluator>, at: number) =>
  placeAmong(
    verdicts.map(({ evaluator }) => evaluator),
    evaluators.map(nameOf),
    at,
  )

/** With no `trace`, an evaluator's own reward shows only as a term, and its having given none only in its reason. */
function rewardIn({ terms = [] }: StoredEpisode, { evaluator, score, reason }: Verdict): number | undefined {
  const own = terms.find(({ term, reason }) => term === evaluator && reason.startsWith(OWN_REWARD))
  if (own) return Number(own.reason.slice(OWN_REWARD.length))
  return hasCrashed({ reason }) || isLate({ reason }) ? undefined : score
}

export function keptFrom(episode: StoredEpisode, place: number | undefined, evaluator: Evaluator): Judged | undefined {
  const verdict = episode.verdicts[place ?? -1]
  if (!verdict) return undefined
  const scoring = episode.trace?.scoring
  const reward = scoring ? (scoring.rewards?.[place ?? -1] ?? undefined) : rewardIn(episode, verdict)
  return { evaluator, score: verdict.score, reason: verdict.reason, reward }
}
