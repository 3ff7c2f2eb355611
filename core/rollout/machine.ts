/** The memory and CPU that this job may use. */
import * as Context from "effect/Context"

export interface MachineLoad {
  /** The share of the job's CPUs that was busy since the last reading. */
  readonly cpu: number
  /** The bytes that the job could still take. */
  readonly freeMemory: number
}

/** Where a runtime cannot say, neither is taken to run short. */
export const Machine = Context.Reference<{ readonly cpus: number; read(): MachineLoad | undefined }>(
  "tiltyard/Machine",
  { defaultValue: () => ({ cpus: 1, read: () => undefined }) },
)
