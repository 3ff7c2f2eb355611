/** Built-in tools on a real pool, for the length of one test. */
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { onTestFinished } from "vitest"
import { Pool } from "../../core/environment/pool.ts"
import { answerCall } from "../../core/episode/tool-calls.ts"
import { readerOf, unread } from "../../core/tools/actions.ts"
import { poolOn } from "../../runtimes/jobs.ts"
import { platform } from "../../runtimes/platform.ts"
import { openSandboxes } from "../../runtimes/sandboxes.ts"
import { loadTasks } from "../../tasks/load.ts"
import { folderWith } from "./machine.ts"
import { imageFor } from "./sandboxed.ts"

/**
 * `task` has more keys of the task file, which is written into `folder`. Gives a function that starts an episode.
 * `confines` is that file's `sandbox`. A fault, or bad input, rejects with its own error.
 */
export async function toolbox(mcpServers, { sandbox = "bubblewrap", folder = folderWith(), confines, ...task } = {}) {
  const scope = Scope.makeUnsafe()
  const close = (scope) => Effect.runPromise(Scope.close(scope, Exit.void))
  onTestFinished(() => close(scope))
  const host = await Effect.runPromise(Layer.buildWithScope(platform, scope))
  const run = (work, within = scope) => Effect.runPromiseWith(host)(Scope.provide(work, within))

  const file = join(folder, "task.json")
  const contents = { instruction: "Go.", evaluators: [{ type: "answer", equals: "done" }], mcpServers, ...task }
  writeFileSync(file, JSON.stringify({ ...contents, sandbox: confines }))
  const { tasks } = await run(loadTasks(file))
  const sandboxes = await run(openSandboxes({ sandbox, image: imageFor(sandbox), imageCache: 2 ** 40 }))
  const pool = Context.get(await run(poolOn(sandboxes, 64)), Pool)

  return async function episode(row = 0) {
    const own = Scope.forkUnsafe(scope)
    const lease = await run(pool.lease(tasks[row]), own)
    return {
      lease,
      /** As the agent loop does, with this many seconds. */
      async call(name, args = {}, seconds = 60) {
        const call = { function: { name, arguments: JSON.stringify(args) } }
        const { seconds: _, ...result } = await run(answerCall(lease, call, 0, seconds))
        return result
      },
      async act(action, extra = {}) {
        const actor = await run(readerOf(lease.actors, action))
        return actor ? run(actor.act(action, extra)) : unread(lease.actors, false)
      },
      end: () => close(own),
    }
  }
}
