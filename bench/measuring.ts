/** Ways to take a measurement that several benchmarks share. */
export const median = (values: ReadonlyArray<number>): number =>
  values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN

/** What this process has used so far. Other work on the machine disturbs it less than the clock. */
export function cpuMillis(): number {
  const { user, system } = process.cpuUsage()
  return (user + system) / 1000
}

export const peakMegabytes = (): number => process.resourceUsage().maxRSS / 1024

/** Words for `sh`, which stays, since a child's peak memory starts at what its parent holds. */
export const throughShell = (...command: Array<string>): Array<string> => ["-c", '"$@"; exit $?', "sh", ...command]
