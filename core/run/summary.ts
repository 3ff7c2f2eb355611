/** Means, intervals and counts. An episode without a reward is counted by its cause, and is in no mean. */
import type { Episode, EpisodeFault, Stop } from "../episode/episode.ts"
import type { Usage } from "../rollout/usage.ts"
import type { Split } from "../task/task.ts"
import { sum } from "../training/advantages.ts"

/** A mean reward with its 95% interval. */
export interface Interval {
  readonly mean: number
  readonly low: number
  readonly high: number
}

export interface HeldOutScore extends Interval {
  readonly step: number
}

export interface Counts {
  readonly episodes: number
  readonly stops: Partial<Record<Stop, number>>
  /** Episodes that ended as faults. */
  readonly faults: Record<EpisodeFault["by"], number>
  /** Attempts that were thrown away and made again. */
  readonly retried: Record<EpisodeFault["by"], number>
}

export interface EvalSummary extends Interval, Counts {
  readonly run: string
  readonly tasks: number
  readonly splits: Partial<Record<Split, Interval>>
  /** Where the time went, since the run was last started. */
  readonly usage: Usage
}

export interface TrainSummary extends Counts {
  readonly run: string
  readonly model: string
  readonly steps: number
  /** Steps that changed the weights: those with a group whose rewards differed. */
  readonly updates: number
  readonly seconds: number
  readonly heldOut: ReadonlyArray<HeldOutScore>
}

/**
 * Wilson's interval, with each task as one trial. That is exact in spirit for one pass-or-fail episode a
 * task, and errs wide otherwise, since no reward between 0 and 1 varies more than a coin with its mean.
 */
export function interval(taskMeans: ReadonlyArray<number>): Interval {
  // Tools' rewards can take a mean outside 0 to 1. The range is then what was seen.
  const least = taskMeans.reduce((a, b) => Math.min(a, b), 0)
  const range = taskMeans.reduce((a, b) => Math.max(a, b), 1) - least
  const { mean, low, high } = wilson(taskMeans.map((each) => (each - least) / range))
  return { mean: least + range * mean, low: least + range * low, high: least + range * high }
}

function wilson(taskMeans: ReadonlyArray<number>): Interval {
  const trials = taskMeans.length
  const mean = sum(taskMeans) / trials
  const pull = 1.96 ** 2 / trials
  const centre = (mean + pull / 2) / (1 + pull)
  const spread = Math.sqrt(pull * mean * (1 - mean) + pull ** 2 / 4) / (1 + pull)
  return { mean, low: Math.max(0, Math.min(mean, centre - spread)), high: Math.min(1, Math.max(mean, centre + spread)) }
}

/** Rewards by task, held as totals. */
export class Scores {
  readonly #tasks = new Map<string, { split: Split; total: number; count: number }>()

  add({ task, split, reward }: Pick<Episode, "task" | "split" | "reward">): void {
    if (reward === null) return
    const { total = 0, count = 0 } = this.#tasks.get(task) ?? {}
    this.#tasks.set(task, { split, total: total + reward, count: count + 1 })
  }

  interval(split?: Split): Interval | undefined {
    const tasks = [...this.#tasks.values()].filter((task) => split === undefined || task.split === split)
    return tasks.length > 0 ? interval(tasks.map(({ total, count }) => total / count)) : undefined
  }
}

const byCause = () => ({ environment: 0, engine: 0, evaluator: 0 })

export const noCounts: Counts = { episodes: 0, stops: {}, faults: byCause(), retried: byCause() }

export function count(counts: Counts, { fault, stop }: Pick<Episode, "fault" | "stop">): Counts {
  const faults = fault ? { ...counts.faults, [fault.by]: counts.faults[fault.by] + 1 } : counts.faults
  const stops = { ...counts.stops, [stop]: (counts.stops[stop] ?? 0) + 1 }
  return { ...counts, episodes: counts.episodes + 1, stops, faults }
}

export const countRetry = (counts: Counts, by: EpisodeFault["by"]): Counts => ({
  ...counts,
  retried: { ...counts.retried, [by]: counts.retried[by] + 1 },
})
