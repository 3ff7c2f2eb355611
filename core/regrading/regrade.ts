/** Scores a stored run's episodes again into a new run, as a stream. Memory grows with its tasks, groups and steps. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type BadInput, RunFailed } from "../errors.ts"
import { notify, report } from "../progress.ts"
import { defaultFaultPolicy, mostlyFaults, watchFaults } from "../rollout/fault-policy.ts"
import { figuresOf } from "../run/evaluate.ts"
import { RunStore } from "../run/run-store.ts"
import type { StoredEpisode } from "../run/stored-episode.ts"
import {
  type Counts,
  count,
  countRetry,
  type EvalSummary,
  noCounts,
  Scores,
  type TrainSummary,
} from "../run/summary.ts"
import { makeWarner } from "../run/warnings.ts"
import type { Split } from "../task/task.ts"
import type { Commons } from "../tools/commons.ts"
import { makeSettler } from "./groups.ts"
import { keepFlag } from "./kept.ts"
import type { Plan, ReadLog } from "./plan.ts"
import { type Regrading, rescore } from "./rescore.ts"

export interface Changes {
  /** How many episodes' rewards went up, went down, or stayed. */
  readonly raised: number
  readonly lowered: number
  readonly unchanged: number
  /** Faults of an evaluator that now have a reward, and the reverse. */
  readonly mended: number
  readonly faulted: number
}

interface Outcome extends Counts {
  readonly changes: Changes
  /** By evaluator, how many verdicts it gave anew, and how many stored ones it kept. */
  readonly ran: Readonly<Record<string, number>>
  readonly kept: Readonly<Record<string, number>>
}

/** With the figures of an `eval`, or else the held-out scores of a training run. */
export type Regraded = Outcome & (Omit<EvalSummary, "run" | "usage"> | Pick<TrainSummary, "heldOut">)

/** Judges are slow, and limit their own callers. */
const AT_ONCE = 32

function changeOf(before: number | null, after: number | null): keyof Changes | undefined {
  if (before === null) return after === null ? undefined : "mended"
  if (after === null) return "faulted"
  return after === before ? "unchanged" : after > before ? "raised" : "lowered"
}

const tallyIn = (counts: Map<string, number>, names: ReadonlyArray<string>) => {
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1)
}

export const regrade = Effect.fnUntraced(function* (
  regrading: Regrading,
  { total, sizes }: Plan,
  read: ReadLog,
  commons: Commons["Service"],
): Effect.fn.Return<Regraded, BadInput | RunFailed, RunStore> {
  const { manifest, taskSet } = regrading
  const store = yield* RunStore
  const isTraining = manifest.command === "train"
  const settle = makeSettler(sizes)
  const whyStop = watchFaults(defaultFaultPolicy.window)
  const warnOf = makeWarner()
  const changes = { raised: 0, lowered: 0, unchanged: 0, mended: 0, faulted: 0 }
  const [ran, kept, drifted] = [new Map<string, number>(), new Map<string, number>(), new Map<string, number>()]
  /** The stored rewards of the episodes that `settle` holds. */
  const earlier: Array<number | null> = []
  const steps = new Map<number, { total: number; scored: number; faults: number }>()
  /** By step, the scores of the episodes that are not trained on. An `eval` has all its own at 0. */
  const measured = new Map<number, Scores>()
  const splits = new Map<string, Split>()
  const firstFaults: Array<StoredEpisode["fault"]> = []
  let counts = noCounts

  const record = Effect.fnUntraced(function* (episode: StoredEpisode) {
    const { reward, stop, step, split, fault } = episode
    const change = changeOf(earlier.shift() ?? null, reward)
    yield* store.append("episodes", episode)
    yield* report({ type: "episode", reward, stop })
    counts = count(counts, episode)
    if (isTraining && split === "train") {
      const tally = steps.get(step) ?? { total: 0, scored: 0, faults: 0 }
      steps.set(step, tally)
      tally.total += reward ?? 0
      if (reward !== null) tally.scored++
      if (fault) tally.faults++
    } else {
      const at = isTraining ? step : 0
      const scores = measured.get(at) ?? new Scores()
      measured.set(at, scores)
      scores.add(episode)
      splits.set(episode.task, split)
    }
    if (!change) return
    changes[change]++
    yield* warnOf(episode)
    if (firstFaults.length < defaultFaultPolicy.window) firstFaults.push(fault)
    const message = whyStop(fault)
    if (message) return yield* new RunFailed({ message })
  })

  for (const log of ["toolsets", "warm-start"] as const)
    yield* Stream.runForEach(read(log), (line) => store.append(log, line))
  yield* report({ type: "phase", name: "regrade", total })
  // A live run may have grown since it was planned.
  yield* read("episodes").pipe(
    Stream.take(total),
    Stream.mapEffect(
      (stored) => Effect.map(rescore(regrading, commons, stored), (result) => ({ ...result, was: stored.reward })),
      { concurrency: AT_ONCE },
    ),
    Stream.runForEach((result) => {
      tallyIn(ran, result.ran)
      tallyIn(kept, result.kept)
      tallyIn(drifted, result.drifted)
      earlier.push(result.was)
      return Effect.forEach(settle(result.episode), record, { discard: true })
    }),
  )
  // The watch waits for more episodes than a small run has.
  const message = mostlyFaults(firstFaults)
  if (message) return yield* new RunFailed({ message })
  for (const [name, count] of drifted) {
    yield* notify(
      `Warning: "${name}" changed ${count} of its verdicts, though its options and the rows are as they were. Unless you changed what it uses, it is random or reads something that is gone: add ${keepFlag(name)}.`,
    )
  }

  yield* Stream.runForEach(read("retries"), (retry) => {
    counts = countRetry(counts, retry.by)
    return store.append("retries", retry)
  })
  yield* Stream.runForEach(read("steps"), (line) => {
    const { total = 0, scored = 0, faults = 0 } = steps.get(line.step) ?? {}
    return store.append("steps", { ...line, reward: scored > 0 ? total / scored : null, faults })
  })

  const tasks = taskSet.tasks.flatMap((task) => {
    const split = splits.get(task.id)
    return split ? [{ id: task.id, split, row: { data_source: task.row.data_source } }] : []
  })
  const common = { ...counts, changes, ran: Object.fromEntries(ran), kept: Object.fromEntries(kept) }
  if (!isTraining) {
    const figures = figuresOf(measured.get(0) ?? new Scores(), tasks, manifest.settings.samples)
    return figures ? { ...figures, ...common } : yield* new RunFailed({ message: "No episode was scored." })
  }
  const heldOut = (yield* Stream.runCollect(read("held-out"))).flatMap(({ step }) => {
    const score = measured.get(step)?.of(tasks)
    return score ? [{ step, ...score }] : []
  })
  yield* Effect.forEach(heldOut, (score) => store.append("held-out", score))
  return { heldOut, ...common }
})
