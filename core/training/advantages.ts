/** How much better each episode did than its group. A group of one has nothing to be compared with, and gets 0. */
import { sum } from "../sum.ts"

export const allEqual = (rewards: ReadonlyArray<number>): boolean => rewards.every((reward) => reward === rewards[0])

/** Dr. GRPO: each reward less its group's mean. */
export function centred(rewards: ReadonlyArray<number>): Array<number> {
  // Tested first, since the mean of equal floats can differ from them.
  if (allEqual(rewards)) return rewards.map(() => 0)
  const mean = sum(rewards) / rewards.length
  return rewards.map((reward) => reward - mean)
}

/** GRPO: the same, in sample standard deviations. */
export function standardised(rewards: ReadonlyArray<number>): Array<number> {
  const gaps = centred(rewards)
  const variance = sum(gaps.map((gap) => gap ** 2)) / Math.max(1, gaps.length - 1)
  return gaps.map((gap) => gap / (Math.sqrt(variance) + 1e-6))
}

/** RLOO: each reward less the mean of the others. */
export const leaveOneOut = (rewards: ReadonlyArray<number>): Array<number> =>
  centred(rewards).map((gap) => (gap * rewards.length) / Math.max(1, rewards.length - 1))
