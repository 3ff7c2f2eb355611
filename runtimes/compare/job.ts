/** Compares two runs, or two steps of a training run, from their stored episodes. */
import { existsSync, realpathSync } from "node:fs"
import { join } from "node:path"
import { isDeepStrictEqual } from "node:util"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { BadInput } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import { type Paired, pairUp, Side } from "../../core/run/comparison.ts"
import type { Manifest, ScoredBy } from "../../core/run/record.ts"
import { readLog, readManifest, readStored } from "../run/reading.ts"

export interface CompareOptions {
  /** Of a training run. By default its last held-out step, or its first if both runs are the same. */
  readonly beforeStep?: number | undefined
  /** Of a training run. By default its last held-out step. */
  readonly afterStep?: number | undefined
}

interface Source {
  readonly run: string
  /** `null` unless it is a training run. */
  readonly step: number | null
}

export interface Comparison extends Paired {
  readonly before: Paired["before"] & Source
  readonly after: Paired["after"] & Source
  /** What may make the pairing unfair. */
  readonly warnings: ReadonlyArray<string>
}

/** `usual` is the place of the default among the held-out steps. */
const sourceOf = Effect.fnUntraced(function* (run: string, asked: number | undefined, usual: 0 | -1) {
  const manifest = yield* readManifest(run)
  if (manifest.command !== "train") {
    if (asked === undefined) return { run, step: null, manifest }
    return yield* new BadInput({ message: `${run} was made by \`${manifest.command}\`, so it has no steps.` })
  }
  const steps = (yield* Stream.runCollect(readLog(run, "held-out"))).map(({ step }) => step)
  const step = asked ?? steps.at(usual)
  if (step !== undefined && steps.includes(step)) return { run, step, manifest }
  const message =
    steps.length > 0
      ? `${run} has no held-out score at step ${step}. It has those of ${steps.join(", ")}.`
      : `${run} has no held-out score. Run \`tiltyard eval\` on its model, and compare that.`
  return yield* new BadInput({ message })
})

const readSide = Effect.fnUntraced(function* ({ run, step }: Source) {
  const side = new Side()
  yield* readStored(run).pipe(
    Stream.filter((episode) => step === null || (episode.split === "heldOut" && episode.step === step)),
    Stream.runForEach((episode) => Effect.sync(() => side.add(episode))),
  )
  return side
})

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

function unfairness(before: Manifest, after: Manifest, { otherPrompts }: Paired): Array<string> {
  const starts = startsOf(before, after)
  const rest = knowPlay(starts) ? "files or limits" : "files, limits, terms or evaluators"
  const [sampledBefore, sampledAfter] = [before.settings.sampling, after.settings.sampling]
  const sampling = Object.entries(sampledBefore)
    .filter(([name, value]) => !isDeepStrictEqual(value, Reflect.get(sampledAfter, name)))
    .map(([name, value]) => `${name} ${value} and ${Reflect.get(sampledAfter, name)}`)
  const [first] = otherPrompts
  const evaluators = otherScoring(starts.flatMap(({ scoredBy }) => scoredBy ?? []))
  const possible = {
    [`Of the paired tasks, ${otherPrompts.length} have another prompt under the same id, such as ${first}.`]: first,
    "The runs had other rows, or held others out. An id is a row's number, so it may stand for another task.":
      before.rows && after.rows && before.rows !== after.rows,
    [`The episodes had another instruction, or other tools, actions, ${rest}.`]: playedOtherwise(starts),
    [`The runs were scored differently, by ${evaluators.join(", ")}. \`tiltyard regrade\` can score them alike.`]:
      evaluators.length > 0,
    [`The runs were sampled with ${sampling.join(", ")}.`]: sampling.length > 0,
  }
  return Object.keys(possible).filter((warning) => possible[warning])
}

export const compareJob = Effect.fnUntraced(function* (first: string, second: string, options: CompareOptions = {}) {
  const { manifest: last, ...after } = yield* sourceOf(second, options.afterStep, -1)
  const isOne = existsSync(first) && realpathSync(first) === realpathSync(second)
  const { manifest, ...before } = yield* sourceOf(first, options.beforeStep, isOne ? 0 : -1)
  if (isOne && before.step === after.step) {
    const what = after.step === null ? second : `step ${after.step} of ${second}`
    return yield* new BadInput({ message: `That compares ${what} with itself. Give two runs, or two held-out steps.` })
  }
  const paired = pairUp(yield* readSide(before), yield* readSide(after))
  if (!paired) {
    const names = manifest.tasks === last.tasks ? "" : ` One is of ${manifest.tasks}, and the other of ${last.tasks}.`
    return yield* new BadInput({ message: `No task is scored in both ${first} and ${second}.${names}` })
  }
  // With the same task and rows, prompts differ only in their work folders and ports.
  const isSame = manifest.rows && manifest.rows === last.rows && !playedOtherwise(startsOf(manifest, last))
  const otherPrompts = isSame ? [] : paired.otherPrompts
  const unfinished = [manifest.command === "eval" ? [first] : [], last.command === "eval" ? [second] : []]
    .flat()
    .filter((run) => !existsSync(join(run, "summary.json")))
  const warnings = [
    ...unfairness(manifest, last, { ...paired, otherPrompts }),
    ...unfinished.map((run) => `${run} has not finished, and the episodes that end first are no fair sample.`),
  ]
  yield* Effect.forEach(warnings, (warning) => notify(`Warning: ${warning}`))
  const sides = { before: { ...before, ...paired.before }, after: { ...after, ...paired.after } }
  return { ...paired, ...sides, otherPrompts, warnings } satisfies Comparison
})
