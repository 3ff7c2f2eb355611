/** Warnings of ways in which a task's services would quietly spoil its scores or its speed, once a task file. */
import * as Effect from "effect/Effect"
import { notify } from "../progress.ts"
import type { Spec } from "../task/schema.ts"
import type { Origin } from "../task/task.ts"
import { runCommand } from "./command.ts"
import type { Sandbox } from "./sandbox.ts"

const [advised, warned] = [new WeakSet<Origin>(), new WeakSet<Origin>()]

export function warnOfOwnFiles(origin: Origin): Effect.Effect<void> {
  if (warned.has(origin)) return Effect.void
  warned.add(origin)
  return notify(
    "Warning: a service or server makes files in the work folder as it starts, so its environments are not reused.",
  )
}

/** The services are ready. */
export const adviseOnServices = Effect.fnUntraced(
  function* (origin: Origin, { services, evaluators }: Spec, sandbox: Sandbox) {
    if (Object.keys(services).length === 0 || advised.has(origin)) return
    advised.add(origin)
    if (sandbox.sharesHostNetwork && !origin.usesPort) {
      yield* notify(
        "Warning: these sandboxes share the host's ports. If a service listens on one, write {{PORT}}, or episodes will share it.",
      )
    }
    if (evaluators.every(({ type }) => type === "answer")) return
    const twin = yield* sandbox.twin
    for (const [name, { ready, env, user }] of Object.entries(services)) {
      if ((yield* runCommand(twin, { argv: ready, env, user, author: "task" })).code === 0) continue
      yield* notify(
        `Warning: the \`ready\` of service "${name}" fails where evaluators run. They reach a service by its port, not by a Unix socket.`,
      )
    }
  },
  Effect.scoped,
  Effect.timeout("1 minute"),
  (advice) => Effect.ignore(advice),
)
