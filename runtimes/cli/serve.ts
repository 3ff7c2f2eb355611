import * as Effect from "effect/Effect"
import { serveJob } from "../serve-job.ts"
import type { Command } from "./command.ts"
import { configFlags, engineFlags, environmentFlags, jobFromFlags, samplingFlags } from "./flags.ts"

const flags: Command["flags"] = {
  port: { takes: "N", help: "8700 by default; 0 takes any free one" },
  host: { takes: "ADDRESS", help: "127.0.0.1 by default. Any but loopback needs a token" },
  "lease-seconds": { takes: "N", help: "How long a lease or a silent caller lasts; 600 by default" },
  ...engineFlags,
  engine: { takes: "KIND", help: "An engine for callers that do not sample for themselves; none by default" },
  ...samplingFlags,
  ...environmentFlags,
  seed: { takes: "N", help: "Decides the seeds of episodes that come with none" },
  out: { takes: "FOLDER", help: "Record the trainers' episodes as a run in this folder" },
  ...configFlags,
}

export const serve: Command = {
  argument: "[TASKS]",
  summary: "Play a task file's episodes for trainers, and lend its environments to MCP clients.",
  flags,
  run: Effect.fnUntraced(function* (tasks = "quickstart", values, print) {
    const job = yield* jobFromFlags(tasks, flags, values)
    const url = yield* serveJob(job, values)
    yield* print(values.json ? JSON.stringify({ url }) : `Serving ${job.taskSet.name} at ${url}`)
    return yield* Effect.never
  }, Effect.scoped),
}
