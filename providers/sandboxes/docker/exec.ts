/** Runs a program in a Docker container. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as z from "zod"
import type { Fault } from "../../../core/errors.ts"
import type { Start } from "../containers/container.ts"
import { KILLED } from "../containers/outputs.ts"
import { supervised } from "../containers/supervised.ts"
import type { DockerApi } from "./api.ts"
import { attach } from "./attach.ts"

const Created = z.object({ Id: z.string() })
const State = z.object({ Running: z.boolean(), ExitCode: z.int().nullable() })

/** `onTrouble` hears of each failure of the daemon's, which no program inside can bring about. */
export const execIn = Effect.fnUntraced(function* (
  api: DockerApi,
  container: string,
  start: Start,
  onTrouble: (fault: Fault) => Effect.Effect<void>,
) {
  const { env = {}, user } = start
  const begin = Effect.fnUntraced(function* (Cmd: ReadonlyArray<string>) {
    const Env = Object.entries(env).map(([name, value]) => `${name}=${value}`)
    const json = { Cmd, Env, User: user, AttachStdin: true, AttachStdout: true, AttachStderr: true }
    const { Id } = yield* api.ask(`POST /containers/${container}/exec`, Created, { json })
    const streams = yield* attach(api, `/exec/${Id}/start`, { Detach: false, Tty: false })
    const code = api
      .ask(`GET /exec/${Id}/json`, State)
      .pipe(
        Effect.repeat({ until: ({ Running }) => !Running, schedule: Schedule.spaced("20 millis") }),
        Effect.tapError(onTrouble),
        Effect.match({ onSuccess: ({ ExitCode }) => ExitCode ?? KILLED, onFailure: () => KILLED }),
      )
    return { ...streams, exit: Effect.andThen(streams.closed, code) }
  }, Effect.tapError(onTrouble))

  return yield* supervised(begin, start)
})
