/** What each side did in its steps, as rows of the tables. */
import { sum } from "../../core/sum.ts"
import { median } from "../measuring.ts"
import { table } from "../report.ts"
import type { Seconds } from "./ours.ts"

export interface Played {
  readonly promptIds: ReadonlyArray<number>
  readonly mask: ReadonlyArray<number>
  readonly reward: number | null
}

export interface Step extends Seconds {
  readonly episodes: ReadonlyArray<Played>
}

export interface Side {
  readonly name: string
  readonly steps: ReadonlyArray<Step>
  readonly peakBytes: number
}

export const rateOf = ({ episodes, sampling, update }: Step): number => episodes.length / (sampling + update)

export function withRange(values: ReadonlyArray<number>, digits: number): string {
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)]
  return `${middle.toFixed(digits)} (${least.toFixed(digits)} to ${most.toFixed(digits)})`
}

export const speedTable = (sides: ReadonlyArray<Side>): string =>
  table(
    ["Trainer", "Episodes/s", "Sampling, s a step", "Update, s a step", "Peak memory"],
    sides.map(({ name, steps, peakBytes }) => [
      name,
      withRange(steps.map(rateOf), 2),
      ...(["sampling", "update"] as const).map((part) =>
        withRange(
          steps.map((step) => step[part]),
          1,
        ),
      ),
      `${(peakBytes / 1e9).toFixed(1)} GB`,
    ]),
  )

/** The length of each turn's prompt: all that came before it. */
const promptsOf = ({ promptIds, mask }: Played) =>
  mask.flatMap((sampled, at) => (sampled && !mask[at - 1] ? [promptIds.length + at] : []))

export const workTable = (sides: ReadonlyArray<Side>): string =>
  table(
    ["Trainer", "Episodes", "Turns", "Tokens prompted", "Tokens sampled", "Mean reward"],
    sides.map(({ name, steps }) => {
      const episodes = steps.flatMap((step) => step.episodes)
      const prompts = episodes.flatMap(promptsOf)
      const counts = [episodes.length, prompts.length, sum(prompts), sum(episodes.flatMap(({ mask }) => mask))]
      const reward = sum(episodes.map((each) => each.reward ?? Number.NaN)) / episodes.length
      return [name, ...counts.map((count) => count.toLocaleString("en")), reward.toFixed(2)]
    }),
  )

/** Whether both sides began each step's episodes with the same token ids. */
export const samePrompts = (...sides: ReadonlyArray<Side>): boolean =>
  new Set(
    sides.map(({ steps }) =>
      JSON.stringify(steps.map(({ episodes }) => episodes.map((each) => each.promptIds).sort())),
    ),
  ).size === 1
