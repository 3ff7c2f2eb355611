import * as Effect from "effect/Effect"
import type { TrainSummary } from "../../core/run/summary.ts"
import { trainJob } from "../jobs.ts"
import type { Command } from "./command.ts"
import { jobFromFlags, sharedFlags } from "./flags.ts"
import { countRows, showDuration, showInterval, table } from "./report.ts"

const flags: Command["flags"] = {
  steps: { takes: "N", help: "How many updates to make" },
  groups: { takes: "N", help: "Tasks in each step" },
  "group-size": { takes: "N", help: "Episodes for each of those tasks" },
  "learning-rate": { takes: "X", help: "The learning rate of the RL steps" },
  trainer: { takes: "KIND", help: "local" },
  algorithm: { takes: "NAME", help: "grpo (the default), dr_grpo, rloo or dapo" },
  placement: { takes: "KIND", help: "colocated (the default): roll out, then update. async: both at once" },
  "max-staleness": { takes: "N", help: "Under async, how many steps a token may be behind; 1 by default" },
  ...sharedFlags,
}

export const train: Command = {
  argument: "[TASKS]",
  summary: "Train a model on a task file. With none, the quickstart.",
  flags,
  run: Effect.fnUntraced(function* (tasks = "quickstart", values, print) {
    const summary = yield* Effect.flatMap(jobFromFlags(tasks, flags, values, "train"), trainJob)
    yield* print(values.json ? JSON.stringify(summary) : show(summary))
  }),
}

function show(summary: TrainSummary): string {
  const [before, ...later] = summary.heldOut
  const after = later.at(-1)
  return table([
    ["Held-out before RL", before ? showInterval(before) : ""],
    ["Held-out after RL", after ? showInterval(after) : ""],
    ["Steps", `${summary.steps} in ${showDuration(summary.seconds)}, of which ${summary.updates} changed the weights`],
    ...countRows(summary),
    ["Run", summary.run],
    ["Model", summary.model],
  ])
}
