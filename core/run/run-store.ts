/** Keeps all that one `train` or `eval` did, as it happens. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { RunFailed } from "../errors.ts"
import type { ExportedEpisode, StepRecord } from "./record.ts"
import type { EvalSummary, HeldOutScore, TrainSummary } from "./summary.ts"

/** The run's logs, and what a line of each holds. */
export interface Logs {
  readonly episodes: ExportedEpisode
  /** The solutions that the warm start played. No policy sampled them, so they are kept apart. */
  readonly "warm-start": ExportedEpisode
  readonly steps: StepRecord
  readonly "held-out": HeldOutScore
}

export class RunStore extends Context.Service<
  RunStore,
  {
    readonly folder: string
    readonly modelFolder: string
    append<Log extends keyof Logs>(log: Log, line: Logs[Log]): Effect.Effect<void, RunFailed>
    finish(summary: TrainSummary | EvalSummary): Effect.Effect<void, RunFailed>
  }
>()("tiltyard/RunStore") {}
