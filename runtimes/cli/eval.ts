import * as Effect from "effect/Effect"
import type { EvalSummary } from "../../core/run/summary.ts"
import { evalJob } from "../jobs.ts"
import type { Command } from "./command.ts"
import { jobFromFlags, sharedFlags } from "./flags.ts"
import { evalRows, showUsage, table } from "./report.ts"
import { SYNOPSES } from "./synopses.ts"

const flags: Command["flags"] = {
  split: { takes: "NAME", help: "all (the default), train or heldOut" },
  ...sharedFlags,
}

export const evaluate: Command = {
  ...SYNOPSES.eval,
  flags,
  run: Effect.fnUntraced(function* (tasks = "", values, print) {
    const summary = yield* Effect.flatMap(jobFromFlags(tasks, flags, values, "eval"), evalJob)
    yield* print(values.json ? JSON.stringify(summary) : show(summary))
  }),
}

const show = (summary: EvalSummary): string =>
  table([
    ...evalRows(summary),
    ["Time", summary.usage.engine.busy > 0 ? showUsage(summary.usage) : ""],
    ["Run", summary.run],
  ])
