/** What follows from a fault: when to try again, and when to stop the run. */
import type { Episode, EpisodeFault } from "../episode/episode.ts"

export interface FaultPolicy {
  readonly retries: number
  /** Before the first retry; each later one waits four times as long. */
  readonly delayMillis: number
  /** The run stops when most of the last `window` episodes were faults, once a quarter of that many have ended. */
  readonly window: number
}

export const defaultFaultPolicy: FaultPolicy = { retries: 2, delayMillis: 250, window: 64 }

/** Milliseconds to wait, or `undefined` to give up. A call that changed a shared server must not happen twice. */
export const retryDelay = (policy: FaultPolicy, retried: number, changedShared: boolean): number | undefined =>
  retried < policy.retries && !changedShared ? policy.delayMillis * 4 ** retried : undefined

/** Why the run should stop, if more than half of these episodes were faults. */
export function mostlyFaults(outcomes: ReadonlyArray<Episode["fault"]>): string | undefined {
  const faults = outcomes.filter((fault): fault is EpisodeFault => fault !== null)
  if (faults.length * 2 <= outcomes.length) return undefined
  const [commonest] = [...Map.groupBy(faults, ({ message }) => message).values()].sort((a, b) => b.length - a.length)
  const { by, message } = commonest?.[0] ?? {}
  return `${faults.length} of the last ${outcomes.length} episodes were faults, most often of the ${by}:\n${message}`
}

/** Takes each episode's fault as it ends, and says why to stop, if it is time. With a window of 0 it never is. */
export function watchFaults(window: number): (fault: Episode["fault"]) => string | undefined {
  const recent: Array<Episode["fault"]> = []
  return (fault) => {
    if (recent.push(fault) > window) recent.shift()
    return recent.length * 4 >= window ? mostlyFaults(recent) : undefined
  }
}
