/** Turns a batch into the next version of the policy, which the engine then samples from. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Sequence } from "../episode/ledger.ts"
import type { RunFailed } from "../errors.ts"
import type { Settings } from "../run/settings.ts"
import type { Batch } from "./batch.ts"

export interface Update {
  readonly loss: number
  readonly gradientNorm: number
}

export interface PolicyUpdate extends Update {
  /** Of the tokens that were trained on: those whose ratio was clipped, and those whose importance weight was. */
  readonly clippedShare: number
  readonly truncatedShare: number
  readonly kl?: number | undefined
  /** Between the engine's log-probabilities and the trainer's, before the update, for tokens that are not stale. */
  readonly meanLogprobGap?: number | undefined
  readonly maxLogprobGap?: number | undefined
  /** The same for stale tokens, where it is how far the policy has moved since. */
  readonly meanStaleGap?: number | undefined
}

export class Trainer extends Context.Service<
  Trainer,
  {
    /** One supervised step on the tokens at mask 1. */
    imitate(sequences: ReadonlyArray<Sequence>, learningRate: number): Effect.Effect<Update, RunFailed>
    reinforce(batch: Batch, step: number, settings: Settings): Effect.Effect<PolicyUpdate, RunFailed>
    /** Once this returns, every token is sampled from the trainer's weights, as this version. It may use `scratch`. */
    publish(version: number, scratch: string): Effect.Effect<void, RunFailed>
    /** Writes the weights and the optimiser. It fails if an update has taken them past `step`. */
    checkpoint(folder: string, step: number): Effect.Effect<void, RunFailed>
    restore(folder: string): Effect.Effect<void, RunFailed>
    /** Writes a folder that transformers loads. */
    save(folder: string): Effect.Effect<void, RunFailed>
  }
>()("tiltyard/Trainer") {}
