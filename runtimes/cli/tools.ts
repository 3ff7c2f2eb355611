import * as Effect from "effect/Effect"
import * as z from "zod"
import { notify } from "../../core/progress.ts"
import { readFlags } from "../input/read-flags.ts"
import { toolsJob } from "../tools/job.ts"
import type { Command, Values } from "./command.ts"
import { asFireReads, bool, whole } from "./fire.ts"
import { clusterFlags, sandboxFlags, sandboxSettings } from "./sandbox-flags.ts"
import { SYNOPSES } from "./synopses.ts"
import { toolChoice, toolFlags } from "./tool-flags.ts"

const NO_EFFECT = "Accepted, with no effect"

const flags: Command["flags"] = {
  ...toolFlags,
  host: { takes: "ADDRESS", help: "127.0.0.1 by default. Any but loopback needs a token" },
  port: { takes: "N", help: "5000 by default; 0 takes any free one" },
  workers_per_tool: { takes: "N", help: "How many of one request's actions a tool takes at once; 32 by default" },
  max_concurrent_requests: { takes: "N", help: "How many actions run at once, while others wait; 1024 by default" },
  max_queued: { takes: "N", help: "How many may run or wait before a request is refused; 65536 by default" },
  request_timeout: { takes: "SECONDS", help: "The longest that an action may run, less its waits; 600 by default" },
  expiry: { takes: "SECONDS", help: "How long an idle trajectory keeps its state; 3600 by default" },
  environments: { takes: "N", help: "The most states kept, one a trajectory and tool; 4096 by default" },
  done_if_invalid: { takes: "BOOL", help: "Whether an action that no tool takes ends its trajectory" },
  enable_hashing: { takes: "BOOL", help: "Whether a retry joins the request that it replaces; True by default" },
  log_level: { takes: "LEVEL", help: "warning and above leave out the line of counts" },
  log_interval: { takes: "SECONDS", help: "How often that line is written; 30 by default" },
  ...sandboxFlags,
  ...clusterFlags,
  use_ray: { takes: "BOOL", help: "Spread the sandboxes over a Ray cluster, if one can be reached" },
  use_tqdm: { takes: "BOOL", help: NO_EFFECT },
  thread_pool_size: { takes: "N", help: NO_EFFECT },
  uvi_workers: { takes: "N", help: NO_EFFECT },
  router_workers: { takes: "N", help: NO_EFFECT },
  log_directory: { takes: "FOLDER", help: "Accepted; the log goes to standard error" },
  json: { help: "Print the address as JSON" },
}

const count = (usual: number) => whole.positive().default(usual)
const seconds = (usual: number) => z.coerce.number("must be a number.").positive().max(86_400).default(usual)

const Flags = z.object({
  host: z.string().default("127.0.0.1"),
  port: whole.min(0).max(65_535).default(5000),
  workers_per_tool: count(32),
  max_concurrent_requests: count(1024),
  max_queued: count(65_536),
  request_timeout: seconds(600),
  expiry: seconds(3600),
  environments: count(4096),
  done_if_invalid: bool(false),
  enable_hashing: bool(true),
  use_ray: bool(false),
  log_level: z
    .string()
    .toLowerCase()
    .pipe(z.enum(["debug", "info", "warning", "error", "critical"]))
    .default("info"),
  log_interval: seconds(30),
})

/** A flag wins over its variable, such as VT_PORT. */
function withVariables(given: Values): Values {
  const read = (flag: string) => given[flag] ?? process.env[`VT_${flag.toUpperCase()}`]
  const all = Object.keys(flags).map((flag) => [flag, read(flag)])
  return Object.fromEntries(all.filter(([, value]) => value && value !== "None"))
}

export const tools: Command = {
  ...SYNOPSES.tools,
  flags,
  respell: asFireReads(flags),
  run: Effect.fnUntraced(function* (_, given, print) {
    const values = withVariables(given)
    const data = yield* readFlags(Flags, values)
    const settings = yield* sandboxSettings(values)

    const { url, sandbox, metrics } = yield* toolsJob(toolChoice(values), {
      ...settings,
      useRay: data.use_ray,
      host: data.host,
      port: data.port,
      environments: data.environments,
      expirySeconds: data.expiry,
      waitSeconds: Math.min(60, data.request_timeout),
      seconds: data.request_timeout,
      doneIfInvalid: data.done_if_invalid,
      workersPerTool: data.workers_per_tool,
      mostAtOnce: data.max_concurrent_requests,
      mostQueued: data.max_queued,
      joinsRetries: data.enable_hashing,
    })
    const address = `${url}/get_observation`
    yield* print(values.json ? JSON.stringify({ url, tool_server_url: address, sandbox }) : address)

    let last = metrics().answered_actions
    while (true) {
      yield* Effect.sleep(data.log_interval * 1000)
      const { answered_actions: answered, active_actions: active, failed_actions, open_trajectories } = metrics()
      if (["debug", "info"].includes(data.log_level) && (answered > last || active > 0))
        yield* notify(
          `${answered} actions answered, ${failed_actions} failed, ${active} running or waiting; ${open_trajectories} trajectories have state.`,
        )
      last = answered
    }
  }, Effect.scoped),
}
