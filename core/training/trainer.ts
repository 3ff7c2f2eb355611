/** Turns a batch into the next version of the policy, which the engine then samples from. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Sequence } from "../episode/ledger.ts"
import type { RunFailed } from "../errors.ts"
import type { Batch } from "./batch.ts"

export interface Update {
  readonly loss: number
  readonly gradientNorm: number
}

/** The gaps are between the engine's log-probabilities and the trainer's, at mask 1, before the update. */
export interface PolicyUpdate extends Update {
  readonly meanLogprobGap: number
  readonly maxLogprobGap: number
}

export class Trainer extends Context.Service<
  Trainer,
  {
    /** One supervised step on the tokens at mask 1. */
    imitate(sequences: ReadonlyArray<Sequence>, learningRate: number): Effect.Effect<Update, RunFailed>
    reinforce(
      batch: Batch,
      options: { readonly version: number; readonly learningRate: number; readonly temperature: number },
    ): Effect.Effect<PolicyUpdate, RunFailed>
    /** Writes a folder that transformers loads. */
    save(folder: string): Effect.Effect<void, RunFailed>
  }
>()("tiltyard/Trainer") {}
