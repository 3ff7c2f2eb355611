/** How a server's or a service's process ended, and whether that was the agent's doing. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { lastWords } from "./command.ts"
import type { Process, Sandbox } from "./sandbox.ts"

export interface Death {
  /** Such as "exited with code 1: no such module". */
  readonly how: string
  readonly limit: string | undefined
  readonly byAgent: boolean
}

/** `read` takes the process's standard output to its end. `agentIsAtWork` is asked at that moment. */
export const watchForDeath = Effect.fnUntraced(function* (
  sandbox: Sandbox,
  process: Process,
  read: Effect.Effect<void>,
  agentIsAtWork: () => boolean,
) {
  let hasExited = false
  const exit = Effect.map(process.exit, (code) => {
    hasExited = true
    return code
  })
  const ended = yield* lastWords({ ...process, exit })
  const inquest = yield* Effect.forkScoped(
    Effect.gen(function* (): Effect.fn.Return<Death> {
      yield* read
      const atWork = agentIsAtWork()
      const how = yield* ended
      const passed = yield* sandbox.passedLimit
      const whole = yield* Effect.result(sandbox.check)
      if (whole._tag === "Failure")
        return { how: `went with its sandbox. ${whole.failure.message}`, limit: undefined, byAgent: false }
      const limit = passed && `the sandbox passed its limit on ${passed}`
      return {
        how: limit ? `${how} (${limit})` : how,
        limit,
        byAgent: atWork || agentIsAtWork() || limit !== undefined,
      }
    }),
  )
  return {
    death: Fiber.join(inquest),
    /** True before `death` knows why, which on a busy machine can take longer than scoring does. */
    hasExited: (): boolean => hasExited,
  }
})
