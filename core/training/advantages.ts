export const sum = (values: ReadonlyArray<number>): number => values.reduce((total, value) => total + value, 0)

/** GRPO: each reward against its group's mean, in sample standard deviations. */
export function groupAdvantages(rewards: ReadonlyArray<number>): Array<number> {
  // Tested first, since the mean of equal floats can differ from them. It also covers a group of one.
  if (rewards.every((reward) => reward === rewards[0])) return rewards.map(() => 0)
  const mean = sum(rewards) / rewards.length
  const variance = sum(rewards.map((reward) => (reward - mean) ** 2)) / (rewards.length - 1)
  return rewards.map((reward) => (reward - mean) / (Math.sqrt(variance) + 1e-6))
}
