/** Calls a task's own function with promises in place of Effects, and sorts out whose failure a throw is. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { describe, Fault } from "../errors.ts"
import { staysInside } from "../task/fields.ts"
import type { TaskContext } from "../task/functions.ts"
import { describeExit, KEPT_CHARACTERS, runCommand } from "./command.ts"
import type { Lease } from "./lease.ts"

export class Threw extends Data.TaggedError("Threw")<{ readonly message: string }> {}

export const callFunction = Effect.fnUntraced(function* <A>(
  lease: Lease,
  by: Fault["by"],
  run: (context: TaskContext) => A | Promise<A>,
): Effect.fn.Return<A, Fault | Threw> {
  const runPromise = Effect.runPromiseWith(yield* Effect.context())
  // Remembered here, since the function may catch it and carry on to a score.
  let fault: Fault | undefined
  const result = yield* Effect.tryPromise({
    try: async (signal) => {
      const remember = (error: Error) =>
        Effect.sync(() => {
          if (error instanceof Fault) fault ??= error
        })
      return run(contextOf(lease, signal, (work) => runPromise(Effect.tapError(work, remember), { signal })))
    },
    catch: (error) =>
      // By name: the task may have imported another copy of the class.
      error instanceof Error && error.name === "Unavailable"
        ? new Fault({ by, message: describe(error) })
        : new Threw({ message: describe(error) }),
  }).pipe(Effect.result)
  return yield* fault ?? Effect.fromResult(result)
})

function contextOf(
  lease: Lease,
  signal: AbortSignal,
  promise: <A>(work: Effect.Effect<A, Error>) => Promise<A>,
): TaskContext {
  const exec: TaskContext["exec"] = (argv, options) =>
    promise(Effect.flatMap(lease.environment.sandbox, (sandbox) => runCommand(sandbox, { argv }, options?.input)))
  return {
    row: structuredClone(lease.task.row),
    state: lease.state,
    workdir: lease.environment.workdir,
    signal,
    exec,
    callTool: (name, args = {}) => promise(lease.callTool(name, args)),
    async readFile(path) {
      const result = await exec(["sh", "-c", 'test -f "$1" || exit 44; cat -- "$1"', "sh", path])
      if (result.code === 44) return null
      if (result.code !== 0) throw new Error(`Reading ${path} ${describeExit(result)}`)
      if (result.stdout.length >= KEPT_CHARACTERS) throw new Error(`${path} is too large to read whole.`)
      return result.stdout
    },
    async writeFiles(files) {
      const outside = Object.keys(files).find((path) => !staysInside(path))
      if (outside !== undefined) throw new Error(`${outside} is not a path inside the work folder.`)
      return promise(lease.writeFiles(files))
    },
  }
}
