/** How many environments memory has room for, judged from what those that are up have taken. */

export interface Memory {
  readonly fit: number
  /** Kept free, for what running programs may yet take. */
  readonly reserve: number
  /** What would be free with no environments, and what one takes. */
  readonly base: number
  readonly each: number
  /** The most environments seen at once. */
  readonly peak: number
}

const RESERVE = 0.1

/** What an environment takes is unknown until the `first` have started. */
export const unmeasured = (free: number, first: number): Memory => ({
  fit: first,
  reserve: free * RESERVE,
  base: free,
  each: 0,
  peak: 1,
})

export function measureMemory(before: Memory, free: number, environments: number): Memory {
  const peak = Math.max(before.peak, environments)
  // With few of them up, a change is another's doing, such as the trainer's.
  const many = environments * 2 >= peak
  const base = many ? Math.max(before.base, free) : free + before.each * environments
  const each = many ? (base - free) / environments : before.each
  // A few say too little of what many would take.
  const trusted = Math.max(before.fit, 4 * environments)
  const holds = each > 0 ? environments + Math.floor((free - before.reserve) / each) : trusted
  return { ...before, base, each, peak, fit: Math.max(1, Math.min(holds, trusted)) }
}
