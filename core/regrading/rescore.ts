/** Scores one stored episode again. Each evaluator is run, or keeps a verdict that is known to be its own, or is refused. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { Scoring } from "../episode/episode.ts"
import { BadInput, type Fault } from "../errors.ts"
import type { Manifest, ScoredBy } from "../run/record.ts"
import type { StoredEpisode } from "../run/stored-episode.ts"
import type { Evaluator } from "../task/evaluators/evaluator.ts"
import { withImageFiles } from "../task/prompt-images.ts"
import type { Spec } from "../task/schema.ts"
import { type Judged, judgeWith, rewardFrom } from "../task/scoring.ts"
import { taskWithId } from "../task/table.ts"
import type { Task, TaskSet } from "../task/task.ts"
import type { Commons } from "../tools/commons.ts"
import { absentLease, isLive } from "./absence.ts"
import { keepFlag, keptFrom, nameOf, placeOfNamed, placeOfSame, scoredByAt } from "./kept.ts"
import { beginsWith, workOf } from "./stored-work.ts"

export interface Regrading {
  /** That of the stored run. */
  readonly manifest: Manifest
  readonly taskSet: TaskSet
  /** The digests of `taskSet`. */
  readonly now: { readonly rows: string; readonly scoredBy: ScoredBy }
  /** The names of evaluators that the user wants to keep their stored verdicts. */
  readonly keep: ReadonlyArray<string>
}

export interface Rescored {
  /** Its `groupTerms` are not yet in its reward. */
  readonly episode: StoredEpisode
  readonly ran: ReadonlyArray<string>
  readonly kept: ReadonlyArray<string>
  /** Those that ran, and gave another score with no change that can be seen. */
  readonly drifted: ReadonlyArray<string>
}

const refuse = (message: string) => new BadInput({ message })

/** Gives its task, if the id still stands for the one that was played. */
const taskOf = Effect.fnUntraced(function* ({ manifest, taskSet, now }: Regrading, episode: StoredEpisode) {
  const found = taskWithId(taskSet.tasks, episode.task)
  if (!found) return yield* refuse(`The run has episodes of ${episode.task}, which ${taskSet.name} does not have now.`)
  // A row whose answer is mended may fall on the other side of a held-out share.
  const task: Task = { ...found, split: episode.split }
  const spec = task.spec()
  const then = scoredByAt(manifest, episode)
  if (then && then.setting !== now.scoredBy.setting) {
    return yield* refuse(
      "The episodes were played with other `actions`, or with other rows filled into their files, servers or hooks. Put those back, or run `tiltyard eval`.",
    )
  }
  if (!episode.trace?.scoring && spec.actions) {
    return yield* refuse("The run is too old to say how each action went, which evaluators read. Run `tiltyard eval`.")
  }
  if (episode.trace?.scoring && manifest.rows === now.rows) return { task, spec }
  const instruction = yield* Effect.mapError(withImageFiles(spec.instruction, task.origin), ({ message }) =>
    refuse(message),
  )
  if (beginsWith(episode.messages, instruction)) return { task, spec }
  return yield* refuse(
    `${episode.task} had another instruction than it has now, so its id may stand for another row. Put the instruction and the rows' order back.`,
  )
})

/** Gives nothing for a fault that left no verdict to keep. */
function verdictToKeep(
  { manifest, now, keep }: Regrading,
  episode: StoredEpisode,
  { evaluators }: Spec,
  evaluator: Evaluator,
) {
  if (episode.fault) return Effect.undefined
  const [at, name, then] = [evaluators.indexOf(evaluator), nameOf(evaluator), scoredByAt(manifest, episode)]
  const named = placeOfNamed(episode.verdicts, evaluators, at)
  const place = (then && placeOfSame(then, now.scoredBy, at)) ?? (keep.includes(name) ? named : undefined)
  const kept = keptFrom(episode, place, evaluator)
  if (kept) return Effect.succeed(kept)
  const subject = `The evaluator "${name}" (evaluators[${at}])`
  if (keep.includes(name)) return refuse(`${subject} has no stored verdict to keep in ${episode.id}.`)
  const needs = `${subject} needs the live environment`
  const vouch = `If it still gives the same verdicts, add ${keepFlag(name)}.`
  if (named === undefined) return refuse(`${needs}, and is new or changed. Take it out, or run \`tiltyard eval\`.`)
  if (!then) return refuse(`${needs}, and the run is too old to say what it was then. ${vouch}`)
  return refuse(
    `${needs}, and it has changed, or a row or file that it reads. Put it back, or run \`tiltyard eval\`. ${vouch}`,
  )
}

/** An episode that never reached its evaluators cannot be scored. */
const canBeScored = ({ reward, fault, trace }: StoredEpisode) =>
  reward !== null || (fault?.by === "evaluator" && trace?.scoring !== undefined)

function isKept({ taskSet: { template }, keep }: Regrading, evaluator: Evaluator, at: number): boolean {
  return keep.includes(nameOf(evaluator)) || isLive(evaluator, Object(template.evaluators)[at])
}

/** Refuses all that can be without running an evaluator. Gives the episode's task, if it can be scored. */
export const foresee = Effect.fnUntraced(function* (regrading: Regrading, episode: StoredEpisode) {
  if (!canBeScored(episode)) return undefined
  const { task, spec } = yield* taskOf(regrading, episode)
  const kept = yield* Effect.forEach(
    spec.evaluators,
    (evaluator, at): Effect.Effect<Judged | "runs" | undefined, BadInput> =>
      isKept(regrading, evaluator, at) ? verdictToKeep(regrading, episode, spec, evaluator) : Effect.succeed("runs"),
  )
  return kept.includes(undefined) ? undefined : { task, spec, kept }
})

/** A function may reach a server or a file by its own means, which no absent lease shows. */
function hasDrifted({ manifest, now }: Regrading, episode: StoredEpisode, at: number, { score }: Judged): boolean {
  const then = manifest.rows === now.rows ? scoredByAt(manifest, episode) : undefined
  const stored = episode.verdicts[(then && placeOfSame(then, now.scoredBy, at)) ?? -1]
  return stored !== undefined && stored.score !== score
}

const OVER = new DOMException("The episode is over.", "AbortError")

export const rescore = Effect.fnUntraced(function* (
  regrading: Regrading,
  commons: Commons["Service"],
  stored: StoredEpisode,
) {
  const untouched: Rescored = { episode: stored, ran: [], kept: [], drifted: [] }
  const foreseen = yield* foresee(regrading, stored)
  if (!foreseen) return untouched
  const { task, spec } = foreseen
  const { rewards: _, ...scoring }: Scoring = stored.trace?.scoring ?? {
    prompt: spec.instruction.length,
    stop: stored.stop,
  }
  const over = new AbortController()
  yield* Effect.addFinalizer(() => Effect.sync(() => over.abort(OVER)))
  let readWhatWasNotStored = false
  const done = workOf(stored, scoring, spec.actions, () => {
    readWhatWasNotStored = true
  })

  const judged: Array<Judged> = []
  const [ran, kept, drifted]: [Array<string>, Array<string>, Array<string>] = [[], [], []]
  const { correctness: _c, terms: _t, groupTerms: _g, messages, sequences, trace, ...head } = stored
  function ending({ rewards, ...outcome }: Partial<StoredEpisode> & Pick<Scoring, "rewards">): Rescored {
    const traced = trace && { trace: { ...trace, scoring: { ...scoring, ...(rewards && { rewards }) } } }
    // A resumed run and the dashboard read a line only up to its messages.
    return { episode: { ...head, ...outcome, messages, sequences, ...traced }, ran, kept, drifted }
  }
  const faulted = ({ message }: Fault) =>
    ending({ reward: null, verdicts: [], stop: "fault", fault: { by: "evaluator", message: task.redact(message) } })

  for (const [at, evaluator] of spec.evaluators.entries()) {
    let verdict = foreseen.kept[at]
    if (verdict === "runs") {
      let neededEnvironment = false
      const lease = absentLease(task, spec, commons, over, () => {
        neededEnvironment = true
      })
      const result = yield* Effect.result(judgeWith(evaluator, { ...done, lease }))
      if (!neededEnvironment) {
        if (Result.isFailure(result)) return faulted(result.failure)
        judged.push(result.success)
        ran.push(nameOf(evaluator))
        if (hasDrifted(regrading, stored, at, result.success)) drifted.push(nameOf(evaluator))
        continue
      }
      verdict = yield* verdictToKeep(regrading, stored, spec, evaluator)
    }
    if (!verdict) return untouched
    judged.push(verdict)
    kept.push(nameOf(evaluator))
  }

  const lease = absentLease(task, spec, commons, over, () => {})
  const scored = yield* Effect.result(rewardFrom({ ...done, lease }, judged))
  if (readWhatWasNotStored) {
    return yield* refuse(
      `The run is too old to say whether a call of ${stored.id} failed, which a term reads. Run \`tiltyard eval\`.`,
    )
  }
  return Result.isFailure(scored)
    ? faulted(scored.failure)
    : ending({ ...scored.success, stop: scoring.stop, fault: null })
}, Effect.scoped)
