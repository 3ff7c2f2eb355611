/** A runtime's API can neither kill a program nor end what it started, so a shell in front of it helps. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { Process } from "../../../core/environment/sandbox.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { pastFirstLine } from "../starting.ts"
import type { Start } from "./container.ts"

export interface Attached extends Process {
  readonly closed: Effect.Effect<void>
  isOpen(): boolean
}

const PATIENCE = "3 minutes"

/** It names its process group, and kills the rest of that group at the end, with nothing but built-in commands. */
const SUPERVISE = `echo $$; { echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
"$@"; code=$?
for file in /proc/[0-9]*/stat; do
  read -r stat <"$file" && set -- \${stat##*) } && [ "$3" = $$ ] && [ "\${stat%% *}" != $$ ] && kill -s KILL "\${stat%% *}"
done 2>/dev/null`

/** `begin` has the runtime start these words, as the leader of a process group. `around` may add to the script, which sets `$code`. */
export const supervised = Effect.fnUntraced(function* (
  begin: (argv: ReadonlyArray<string>) => Effect.Effect<Attached, Fault, Scope.Scope>,
  { argv, lasting }: Start,
  around = (script: string) => script,
) {
  const script = `${around(SUPERVISE)}\nexit $code`
  const start = Effect.flatMap(begin(["/bin/sh", "-c", script, "sh", ...argv]), pastFirstLine).pipe(
    Effect.filterOrElse(
      ({ line }) => /^\d+$/.test(line),
      ({ line }) => environmentFault(`The sandbox did not start a command: ${line}`),
    ),
    Effect.timeoutOrElse({
      duration: PATIENCE,
      orElse: () => environmentFault(`The sandbox did not start a command in ${PATIENCE}.`),
    }),
  )
  const kill = ({ line, process }: Effect.Success<typeof start>) =>
    process.isOpen()
      ? Effect.flatMap(begin(["/bin/sh", "-c", `kill -s KILL -- -${line} || kill -9 -${line}`]), ({ closed }) => closed)
      : Effect.void

  // One that is given up on before it has named its group is heard out, since only then can it be killed.
  const connection = yield* Scope.fork(yield* Effect.scope)
  const starting = yield* Effect.acquireRelease(Effect.forkIn(Scope.provide(start, connection), connection), (fiber) =>
    lasting
      ? Effect.void
      : Effect.flatMap(Fiber.join(fiber), kill).pipe(Effect.scoped, Effect.timeout("30 seconds"), Effect.ignore),
  )
  return (yield* Fiber.join(starting)).process satisfies Process
})
