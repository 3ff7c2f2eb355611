/** Runs a program in a Docker container. The API can neither kill one nor end what it started, so a shell helps. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as z from "zod"
import type { Process } from "../../../core/environment/sandbox.ts"
import type { Fault } from "../../../core/errors.ts"
import type { Start } from "../containers/container.ts"
import { pastFirstLine } from "../starting.ts"
import type { DockerApi } from "./api.ts"
import { attach } from "./attach.ts"

/** It names its process group, and kills the rest of that group at the end, with nothing but built-in commands. */
const SUPERVISE = `echo $$; { echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
"$@"; code=$?
for file in /proc/[0-9]*/stat; do
  read -r stat <"$file" && set -- \${stat##*) } && [ "$3" = $$ ] && [ "\${stat%% *}" != $$ ] && kill -s KILL "\${stat%% *}"
done 2>/dev/null
exit $code`

const Created = z.object({ Id: z.string() })
const State = z.object({ Running: z.boolean(), ExitCode: z.int().nullable() })
const KILLED = 137

/** `onTrouble` hears of each failure of the daemon's, which no program inside can bring about. */
export const execIn = Effect.fnUntraced(function* (
  api: DockerApi,
  container: string,
  { argv, env = {}, user, lasting }: Start,
  onTrouble: (fault: Fault) => Effect.Effect<void>,
) {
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

  const { line, process } = yield* Effect.flatMap(begin(["/bin/sh", "-c", SUPERVISE, "sh", ...argv]), pastFirstLine)
  if (!/^\d+$/.test(line)) return yield* api.failed(`a command did not start: ${line}`)
  const kill = Effect.flatMap(
    begin(["/bin/sh", "-c", `kill -s KILL -- -${line} || kill -9 -${line}`]),
    ({ closed }) => closed,
  )
  yield* Effect.addFinalizer(() =>
    lasting || !process.isOpen() ? Effect.void : kill.pipe(Effect.scoped, Effect.timeout("30 seconds"), Effect.ignore),
  )
  return process satisfies Process
})
