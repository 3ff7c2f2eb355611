/** 95% intervals. A task is one observation, however many episodes it has, since those are not independent. */
import { sum } from "../sum.ts"

/** A mean with its 95% interval. */
export interface Interval {
  readonly mean: number
  readonly low: number
  readonly high: number
}

const Z = 1.96

/** Tools' rewards can take a mean outside 0 to 1. The range is then what was seen. */
function scaleOf(taskMeans: ReadonlyArray<number>) {
  const least = taskMeans.reduce((a, b) => Math.min(a, b), 0)
  return { least, range: taskMeans.reduce((a, b) => Math.max(a, b), 1) - least }
}

/**
 * Wilson's interval, with each task as one trial. That is exact in spirit for one pass-or-fail episode a
 * task, and errs wide otherwise, since no reward between 0 and 1 varies more than a coin with its mean.
 */
export function interval(taskMeans: ReadonlyArray<number>): Interval {
  const { least, range } = scaleOf(taskMeans)
  const { mean, low, high } = wilson(taskMeans.map((each) => (each - least) / range))
  return { mean: least + range * mean, low: least + range * low, high: least + range * high }
}

function wilson(taskMeans: ReadonlyArray<number>): Interval {
  const trials = taskMeans.length
  const mean = sum(taskMeans) / trials
  const pull = Z ** 2 / trials
  const centre = (mean + pull / 2) / (1 + pull)
  const spread = Math.sqrt(pull * mean * (1 - mean) + pull ** 2 / 4) / (1 + pull)
  return { mean, low: Math.max(0, Math.min(mean, centre - spread)), high: Math.min(1, Math.max(mean, centre + spread)) }
}

/**
 * The mean change of each task's mean. Two tasks are imagined, one that gains all and one that loses all, which for
 * pass or fail is Bonett and Price's adjusted Wald interval. Student's would have no width where every task moved alike.
 */
export function pairedInterval(pairs: ReadonlyArray<readonly [before: number, after: number]>): Interval {
  const { range } = scaleOf(pairs.flat())
  const changes = pairs.map(([before, after]) => after - before)
  const mean = sum(changes) / changes.length
  const padded = [...changes, range, -range]
  const centre = sum(padded) / padded.length
  const spread = (Z * Math.sqrt(sum(padded.map((change) => (change - centre) ** 2)))) / padded.length
  return {
    mean,
    low: Math.max(-range, Math.min(mean, centre - spread)),
    high: Math.min(range, Math.max(mean, centre + spread)),
  }
}
