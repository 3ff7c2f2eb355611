import * as Effect from "effect/Effect"
import { BadInput } from "../../core/errors.ts"
import type { Change } from "../../core/run/comparison.ts"
import type { Interval } from "../../core/run/intervals.ts"
import { type Comparison, compareJob } from "../compare/job.ts"
import type { Command, Values } from "./command.ts"
import { listed, type Row, showInterval, showSome, showTasks, table } from "./report.ts"
import { SYNOPSES } from "./synopses.ts"
import { plainText } from "./terminal.ts"

function stepIn(values: Values, flag: string): Effect.Effect<number | undefined, BadInput> {
  const text = values[flag]
  if (text === undefined) return Effect.undefined
  return /^\d+$/.test(text)
    ? Effect.succeed(Number(text))
    : new BadInput({ message: `--${flag}: must be a step's number.` })
}

export const compare: Command = {
  ...SYNOPSES.compare,
  flags: {
    "before-step": { takes: "N", help: "Which held-out step of BEFORE, if that is a training run" },
    "after-step": { takes: "N", help: "The same for AFTER; by default its last" },
    json: { help: "Print the result as JSON, with every task that changed" },
  },
  run: Effect.fnUntraced(function* (before = "", values, print, [after = before]) {
    const steps = { beforeStep: yield* stepIn(values, "before-step"), afterStep: yield* stepIn(values, "after-step") }
    const comparison = yield* compareJob(before, after, steps)
    yield* print(values.json ? JSON.stringify(comparison) : plainText(show(comparison)))
  }),
}

const signed = (value: number): string => (value > 0 ? "+" : "") + value.toFixed(2)

function showDifference({ mean, low, high }: Interval): string {
  const reading = low > 0 ? "better" : high < 0 ? "worse" : "could be chance"
  return `${signed(mean)} (95% interval ${signed(low)} to ${signed(high)}): ${reading}`
}

const showChanges = (changes: ReadonlyArray<Change>): string =>
  showSome(changes.map(({ task, before, after }) => `${task} (${signed(after - before)})`))

const sideRows = (label: string, side: Comparison["before"]): Array<Row> => [
  [label, `${showInterval(side)} in ${side.run}${side.step === null ? "" : `, held out at step ${side.step}`}`],
  ["  only here", showSome(side.only)],
  ["  never scored", showSome(side.unscored)],
  ["  faults, not scored", listed(side.faults)],
]

const show = ({ before, after, difference, correctness, tasks, better, worse }: Comparison): string =>
  table([
    ...sideRows("Before", before),
    ...sideRows("After", after),
    ["Difference", showDifference(difference)],
    ["  correctness", correctness ? showDifference(correctness) : ""],
    ["Paired", showTasks(tasks)],
    ["  better", showChanges(better)],
    ["  worse", showChanges(worse)],
    ["  the same", tasks > better.length + worse.length ? showTasks(tasks - better.length - worse.length) : ""],
  ])
