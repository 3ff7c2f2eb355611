/** What, beside the policy, differed between two runs, and so may make their pairing unfair. */
import { isDeepStrictEqual } from "node:util"
import type { Paired } from "../../core/run/comparison.ts"
import type { Manifest, ScoredBy } from "../../core/run/record.ts"

type Starts = NonNullable<Manifest["earlier"]>

/** A resumed training run may have changed its task on the way. */
const startsOf = (...runs: ReadonlyArray<Manifest>): Starts => runs.flatMap((run) => [...(run.earlier ?? []), run])

const differ = (digests: ReadonlyArray<string | undefined>) => new Set(digests.filter(Boolean)).size > 1

/** An earlier release has one digest for how a task is played and how it is scored. */
const knowPlay = (starts: Starts) => starts.every(({ played }) => played)

const playedOtherwise = (starts: Starts) => differ(starts.map(({ task, played }) => (knowPlay(starts) ? played : task)))

/** The names of what not every start had just so. */
function otherScoring(all: ReadonlyArray<ScoredBy>): Array<string> {
  const isInAll = ({ digest, weight }: ScoredBy["evaluators"][number]) =>
    all.every(({ evaluators }) => evaluators.some((each) => each.digest === digest && each.weight === weight))
  const names = all
    .flatMap(({ evaluators }) => evaluators.filter((each) => !isInAll(each)))
    .map(({ name }) => (name === undefined ? "the rows' evaluators" : `"${name}"`))
  return [...new Set(names), ...(differ(all.map(({ terms }) => terms)) ? ["their terms"] : [])]
}

export function unfairness(before: Manifest, after: Manifest, otherPrompts: Paired["otherPrompts"]): Array<string> {
  const starts = startsOf(before, after)
  const rest = knowPlay(starts) ? "files or limits" : "files, limits, terms or evaluators"
  const [sampledBefore, sampledAfter] = [before.settings.sampling, after.settings.sampling]
  const sampling = Object.entries(sampledBefore)
    .filter(([name, value]) => !isDeepStrictEqual(value, Reflect.get(sampledAfter, name)))
    .map(([name, value]) => `${name} ${value} and ${Reflect.get(sampledAfter, name)}`)
  const [first] = otherPrompts
  const evaluators = otherScoring(starts.flatMap(({ scoredBy }) => scoredBy ?? []))
  const otherRows = before.rows && after.rows && before.rows !== after.rows
  return [
    first && `Of the paired tasks, ${otherPrompts.length} have another prompt under the same id, such as ${first}.`,
    otherRows &&
      "The runs had other rows, or held others out. An id is a row's number, so it may stand for another task.",
    playedOtherwise(starts) && `The episodes had another instruction, or other tools, actions, ${rest}.`,
    evaluators.length > 0 &&
      `The runs were scored differently, by ${evaluators.join(", ")}. \`tiltyard regrade\` can score them alike.`,
    sampling.length > 0 && `The runs were sampled with ${sampling.join(", ")}.`,
  ].flatMap((warning) => warning || [])
}

/** Then their prompts can differ only in work folders and ports. */
export const hadSameTasks = (before: Manifest, after: Manifest): boolean =>
  Boolean(before.rows) && before.rows === after.rows && !playedOtherwise(startsOf(before, after))
