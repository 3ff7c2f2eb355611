/** Groups in the form that a trainer takes. An episode without a reward is in no batch and no statistic. */
import type { Episode } from "../episode/episode.ts"
import type { Sequence } from "../episode/ledger.ts"
import { groupAdvantages, sum } from "./advantages.ts"

export interface BatchRow extends Sequence {
  readonly group: string
  readonly reward: number
  readonly advantage: number
}

export interface Batch {
  /** Rows with no advantage add nothing to the gradient, so they are left out. */
  readonly rows: ReadonlyArray<BatchRow>
  /** Tokens at mask 1 in every scored episode, also those left out: the loss is a mean over these. */
  readonly tokens: number
}

export function makeBatch(episodes: ReadonlyArray<Episode>): Batch {
  const scored = episodes
    .flatMap((episode) => (episode.reward === null ? [] : [{ ...episode, reward: episode.reward }]))
    // Episodes end in any order, and the batch should not depend on it.
    .sort((a, b) => (a.id < b.id ? -1 : 1))
  const rows = [...Map.groupBy(scored, ({ group }) => group).values()].flatMap((members) => {
    const advantages = groupAdvantages(members.map(({ reward }) => reward))
    return members.flatMap(({ group, reward, sequences }, index) =>
      sequences.map((sequence) => ({ ...sequence, group, reward, advantage: advantages[index] ?? 0 })),
    )
  })
  return {
    rows: rows.filter((row) => row.advantage !== 0 && row.mask.includes(1)),
    tokens: sum(rows.map(({ mask }) => mask.reduce((count, sampled) => count + sampled, 0))),
  }
}
