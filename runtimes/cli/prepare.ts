import * as Effect from "effect/Effect"
import { prepareAhead } from "../ahead.ts"
import type { Command } from "./command.ts"
import { configFlags, engineFlags, jobFromFlags, rowFlags, universeFlags } from "./flags.ts"
import { table } from "./report.ts"
import { sandboxFlags } from "./sandbox-flags.ts"
import { SYNOPSES } from "./synopses.ts"

const flags: Command["flags"] = { ...rowFlags, ...universeFlags, ...engineFlags, ...sandboxFlags, ...configFlags }

export const prepare: Command = {
  ...SYNOPSES.prepare,
  flags,
  run: Effect.fnUntraced(function* (tasks = "quickstart", values, print) {
    const ready = yield* Effect.flatMap(jobFromFlags(tasks, flags, values), prepareAhead)
    const rows = table([
      ["Sandbox", ready.sandbox],
      ["Kinds prepared", String(ready.kinds)],
      ["Model", ready.model ?? ""],
      ["Cache", ready.cache],
    ])
    yield* print(values.json ? JSON.stringify(ready) : rows)
  }),
}
