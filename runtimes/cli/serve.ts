import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { BadInput } from "../../core/errors.ts"
import { serveJob } from "../serve/job.ts"
import { agentFlags, agentTaskFile } from "./agent-flags.ts"
import type { Command } from "./command.ts"
import { asFireReads } from "./fire.ts"
import {
  chartFlags,
  configFlags,
  engineFlags,
  environmentFlags,
  jobFromFlags,
  rowFlags,
  samplingFlags,
  universeFlags,
} from "./flags.ts"
import { SYNOPSES } from "./synopses.ts"

const flags: Command["flags"] = {
  port: { takes: "N", help: "8700 by default; 0 takes any free one" },
  host: { takes: "ADDRESS", help: "127.0.0.1 by default. Any but loopback needs a token" },
  "lease-seconds": { takes: "N", help: "How long a lease or a silent caller lasts; 600 by default" },
  ...engineFlags,
  engine: { takes: "KIND", help: "For chat clients, and trainers that do not sample; none, or local with --tool_type" },
  ...samplingFlags,
  ...environmentFlags,
  seed: { takes: "N", help: "Decides the seeds of episodes that come with none" },
  out: { takes: "FOLDER", help: "Record the trainers' episodes as a run in this folder" },
  ...chartFlags,
  ...rowFlags,
  ...universeFlags,
  ...configFlags,
  ...agentFlags,
}

export const serve: Command = {
  ...SYNOPSES.serve,
  flags,
  respell: asFireReads(flags),
  run: Effect.fnUntraced(function* (named, values, print) {
    // With TASKS, `--servers` is theirs.
    const isOfAgent = (flag: string) => flag in agentFlags && !(named && flag in universeFlags)
    const agentFlag = Object.keys(values).find(isOfAgent)
    if (agentFlag && (named || !values.tool_type)) {
      const message = `--${agentFlag}: tools come either from a task file, or from --tool_type and the flags that go with it.`
      return yield* new BadInput({ message })
    }
    const charted = Object.keys(chartFlags).find((flag) => flag in values)
    if (charted && !values.out) return yield* new BadInput({ message: `--${charted} needs --out FOLDER.` })
    const tasks = agentFlag ? yield* agentTaskFile(values) : (named ?? "quickstart")
    const shared = Record.filter(values, (_, flag) => !isOfAgent(flag))
    const job = yield* jobFromFlags(tasks, flags, shared, values.out ? "serve" : undefined)
    const wanted = { engine: Boolean(values.engine ?? agentFlag), model: "model" in values, out: "out" in values }
    const url = yield* serveJob(job, wanted)
    yield* print(values.json ? JSON.stringify({ url }) : `Serving ${job.taskSet.name} at ${url}`)
    return yield* Effect.never
  }, Effect.scoped),
}
