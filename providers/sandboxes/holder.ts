/** A process that holds a sandbox's namespaces open, out of its commands' sight. It ends when its input closes. */
import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { lastWords } from "../../core/environment/command.ts"
import { environmentFault } from "../../core/errors.ts"
import { linesOf, spawn } from "../host/spawn.ts"

export const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/** `enter` makes the namespaces, and the script `setUp` runs in them with `args`. */
export const startHolder = Effect.fnUntraced(function* (
  enter: ReadonlyArray<string>,
  setUp = ":",
  ...args: Array<string>
) {
  const script = `set -e\n${setUp}\necho $$; exec cat`
  const holder = yield* spawn([...enter, "/bin/sh", "-c", script, "sh", ...args], {
    PATH: `${SYSTEM_PATH}:${process.env.PATH}`,
  })
  // Killed, it would leave an orphan, and the wait for the system to reap that can take a second.
  yield* Effect.addFinalizer(() => Effect.timeoutOption(Effect.andThen(holder.endInput, holder.exit), "1 second"))
  const ended = yield* lastWords(holder)
  const pid = yield* Stream.runHead(linesOf(holder.stdout))
  if (Option.isNone(pid)) return yield* environmentFault(`${enter[0]} ${yield* ended}`)
  // One that is killed leaves its namespaces, and commands fail to enter, well before it has unmounted them and ended.
  const isThere = () => holder.isRunning() && existsSync(`/proc/${pid.value}/ns/mnt`)
  return {
    pid: pid.value,
    check: Effect.suspend(() => (isThere() ? Effect.void : environmentFault("The sandbox was lost."))),
  }
})
