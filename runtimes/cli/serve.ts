import * as Effect from "effect/Effect"
import { TakesRequests } from "../../core/environment/mcp-client.ts"
import { Pool } from "../../core/environment/pool.ts"
import { RunFailed } from "../../core/errors.ts"
import { makeGateway } from "../../core/http/gateway.ts"
import { FIXED_ENVIRONMENTS, openPool } from "../jobs.ts"
import { listen } from "../listen.ts"
import type { Command } from "./command.ts"
import { configFlags, environmentFlags, jobFromFlags } from "./flags.ts"

const flags: Command["flags"] = {
  port: { takes: "N", help: "8700 by default; 0 takes any free one" },
  host: { takes: "ADDRESS", help: "127.0.0.1 by default. Any but loopback needs a token" },
  "lease-seconds": { takes: "N", help: "How long a lease lasts unless it is renewed; 600 by default" },
  ...environmentFlags,
  ...configFlags,
}

export const serve: Command = {
  argument: "[TASKS]",
  summary: "Lend a task file's environments to outside MCP clients.",
  flags,
  run: Effect.fnUntraced(function* (tasks = "quickstart", values, print) {
    const job = yield* jobFromFlags(tasks, flags, values)
    const { host, port, leaseSeconds, environments = FIXED_ENVIRONMENTS } = job.settings
    const pool = yield* Effect.provideService(openPool(job, environments), TakesRequests, true)
    const gateway = yield* Effect.provideContext(makeGateway(job.taskSet, leaseSeconds), pool)
    const url = yield* listen(gateway, host, port)
    yield* Pool.use(({ warmUp }) =>
      Effect.forEach(job.taskSet.tasks.slice(0, 1), (task) =>
        Effect.mapError(warmUp(task), ({ message }) => new RunFailed({ message: task.redact(message) })),
      ),
    ).pipe(Effect.provideContext(pool))
    yield* print(values.json ? JSON.stringify({ url }) : `Serving ${job.taskSet.name} at ${url}`)
    return yield* Effect.never
  }, Effect.scoped),
}
