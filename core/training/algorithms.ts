/** Each algorithm is a choice of advantage, and of defaults for the settings of the loss. The formulas are veRL's. */
import { centred, leaveOneOut, standardised } from "./advantages.ts"

export const AGGREGATIONS = ["token-mean", "seq-mean-token-mean", "seq-mean-token-sum-norm"] as const

export interface Algorithm {
  advantages(rewards: ReadonlyArray<number>): Array<number>
  readonly defaults: {
    readonly clipHigh: number
    readonly lossAggregation: (typeof AGGREGATIONS)[number]
    readonly miniBatches: number
    readonly refills: number
    readonly overlongPenalty: number
  }
}

const plain = { clipHigh: 0.2, lossAggregation: "token-mean", miniBatches: 1, refills: 0, overlongPenalty: 0 } as const

export const algorithms = {
  grpo: { advantages: standardised, defaults: plain },
  dr_grpo: { advantages: centred, defaults: { ...plain, lossAggregation: "seq-mean-token-sum-norm" } },
  rloo: { advantages: leaveOneOut, defaults: plain },
  // With one optimiser step a batch the ratio is always 1, and a higher clip would change nothing.
  dapo: {
    advantages: standardised,
    defaults: { ...plain, clipHigh: 0.28, miniBatches: 2, refills: 4, overlongPenalty: 1 },
  },
} satisfies Record<string, Algorithm>
