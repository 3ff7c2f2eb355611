import * as Effect from "effect/Effect"
import * as z from "zod"
import { BadInput } from "../../core/errors.ts"
import type { Filters } from "../../core/export/selection.ts"
import { STOPS } from "../../core/run/stored-lines.ts"
import { exportJob } from "../export/job.ts"
import { readFlags } from "../input/read-flags.ts"
import { APART, type Command, type Values } from "./command.ts"
import { SYNOPSES } from "./synopses.ts"

const flags: Command["flags"] = {
  format: { takes: "NAME", help: "jsonl (the default), parquet, chat (for supervised training) or tensorboard" },
  to: { takes: "PATH", help: "A new file, in place of standard output; for tensorboard, a folder" },
  "min-reward": { takes: "X", help: "Keep episodes with this reward or more" },
  "max-reward": { takes: "X", help: "Keep episodes with this reward or less" },
  step: { takes: "N|A-B", help: "Keep those of a step, or of a range such as 10-20 or 10-" },
  split: { takes: "NAME", help: "train, heldOut or all; by default all, but for chat train" },
  stop: { takes: "REASONS", repeats: ",", help: "Keep those that stopped so, such as answered,tool_ended" },
  task: { takes: "ID", repeats: APART, help: "Keep those of this task; * stands for any text. May be repeated" },
  unique: { help: "Of episodes with the same messages, keep the first" },
  best: { takes: "N", help: "Of those that remain, keep each task's N with the highest rewards" },
}

const Reward = z.string().trim().min(1, "must be a number.").pipe(z.coerce.number("must be a number."))

const FilterFlags = z.object({
  "min-reward": Reward.optional(),
  "max-reward": Reward.optional(),
  step: z
    .string()
    .regex(/^\d+(-\d*)?$/, "must be a step, or a range such as 10-20 or 10-.")
    .transform((text) => text.split("-").map((end) => Number(end || Number.POSITIVE_INFINITY)))
    .transform(([first = 0, last = first]) => [first, last] as const)
    .refine(([first, last]) => first <= last, "ends before it begins.")
    .optional(),
  split: z.enum(["train", "heldOut", "all"], "must be train, heldOut or all.").optional(),
  stop: z
    .string()
    .transform((text) => text.split(/ *, */))
    .pipe(z.array(z.enum(STOPS, `must be among ${STOPS.join(", ")}.`)))
    .optional(),
  task: z
    .string()
    .transform((text) => text.split(APART))
    .optional(),
  unique: z.stringbool().optional(),
  best: z
    .string()
    .regex(/^[1-9]\d*$/, "must be a whole number, 1 or more.")
    .transform(Number)
    .optional(),
})

const readFilters = Effect.fnUntraced(function* (values: Values): Effect.fn.Return<Filters, BadInput> {
  const { "min-reward": minReward, "max-reward": maxReward, ...rest } = yield* readFlags(FilterFlags, values)
  if (minReward !== undefined && maxReward !== undefined && minReward > maxReward) {
    return yield* new BadInput({ message: "--min-reward is above --max-reward." })
  }
  return { minReward, maxReward, ...rest }
})

export const exportRun: Command = {
  ...SYNOPSES.export,
  flags,
  run: Effect.fnUntraced(function* (folder = "", { to, format, ...values }, print) {
    yield* exportJob({ folder, format, filters: yield* readFilters(values), to, print })
  }),
}
