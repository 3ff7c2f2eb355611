/** Groups in the form that a trainer takes. An episode without a reward is in no batch and no statistic. */
import type { Episode } from "../episode/episode.ts"
import type { Sequence } from "../episode/ledger.ts"
import type { Settings } from "../run/settings.ts"
import { sum } from "../sum.ts"
import { allEqual } from "./advantages.ts"
import { algorithms } from "./algorithms.ts"
import { forLoss } from "./masks.ts"

export interface Group {
  readonly episodes: ReadonlyArray<Episode>
  /** Its task's `limits.tokens`. */
  readonly tokenLimit: number
}

/** Its `mask` is the loss's. */
export interface BatchRow extends Sequence {
  readonly group: string
  readonly reward: number
  readonly advantage: number
  /** What the loss of each of its tokens is multiplied by. */
  readonly share: number
  /** Which of the step's optimiser steps it belongs to. */
  readonly part: number
}

export interface Batch {
  /** Rows that add nothing to the gradient are left out, but count in the others' shares. */
  readonly rows: ReadonlyArray<BatchRow>
}

type Scored = Episode & { readonly reward: number }

const scoredIn = ({ episodes }: Group) => episodes.filter((episode): episode is Scored => episode.reward !== null)

export const teachesNothing = (group: Group): boolean => allEqual(scoredIn(group).map(({ reward }) => reward))

export const sampledTokens = (episodes: ReadonlyArray<Episode>): number =>
  sum(episodes.flatMap(({ sequences }) => sequences.map(({ mask }) => mask.reduce((count, each) => count + each, 0))))

interface Measured extends Pick<Episode, "stop"> {
  readonly sequences: ReadonlyArray<{ readonly responseIds: { readonly length: number } }>
}

/** DAPO's, from 0 where the last `buffer` of the limit begins to 1 at the limit. One that was cut short gets all of it. */
export function overlong({ stop, sequences }: Measured, tokenLimit: number, buffer: number): number {
  if (stop === "token_limit") return 1
  const length = sum(sequences.map(({ responseIds }) => responseIds.length))
  return Math.max(0, (length / tokenLimit - 1 + buffer) / buffer)
}

/** Those of one group's scored episodes. */
export const advantagesOf = (
  members: ReadonlyArray<Measured & { readonly reward: number }>,
  tokenLimit: number,
  { algorithm, overlongPenalty, overlongBuffer }: Settings,
): Array<number> =>
  algorithms[algorithm].advantages(
    members.map((episode) => episode.reward - overlongPenalty * overlong(episode, tokenLimit, overlongBuffer)),
  )

export function makeBatch(played: ReadonlyArray<Group>, settings: Settings): Batch {
  const kept = settings.refills > 0 ? played.filter((group) => !teachesNothing(group)) : played
  const groups = kept.map((group) => ({ ...group, episodes: group.episodes.map((each) => forLoss(each, settings)) }))
  const scored = groups.flatMap(scoredIn)
  const tokens = sampledTokens(scored)
  const divisor = (episode: Episode) =>
    ({
      "token-mean": tokens,
      "seq-mean-token-mean": scored.length * sampledTokens([episode]),
      "seq-mean-token-sum-norm": scored.length * settings.sampling.maxTokens,
    })[settings.lossAggregation]

  const useful = groups
    .map((each) => {
      const members = scoredIn(each)
      const advantages = advantagesOf(members, each.tokenLimit, settings)
      return members
        .flatMap((episode, index) => {
          const shared = { group: episode.group, reward: episode.reward, advantage: advantages[index] ?? 0 }
          return episode.sequences.map((sequence) => ({ ...sequence, ...shared, share: 1 / divisor(episode) }))
        })
        .filter(({ advantage, mask }) => (advantage !== 0 || settings.kl > 0) && mask.includes(1))
    })
    .filter((rows) => rows.length > 0)
  const parts = Math.min(settings.miniBatches, useful.length)
  return {
    rows: useful.flatMap((rows, index) =>
      rows.map((row) => ({ ...row, part: index % parts, share: row.share * parts })),
    ),
  }
}
