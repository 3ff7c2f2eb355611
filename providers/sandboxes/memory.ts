/**
 * Holds sandboxes to their memory limits as the kernel would, by killing the largest process of one that is over.
 * An rlimit cannot do it: Node 24, for one, reserves over 500 MB that it never touches.
 */
import * as Effect from "effect/Effect"
import { environmentFault } from "../../core/errors.ts"
import { kill, runOnHost } from "../host/spawn.ts"
import { which } from "./host-paths.ts"

const INTERVAL = "200 millis"

interface Listed {
  readonly pid: number
  readonly parent: number
  readonly group: number
  readonly bytes: number
}

interface Watched {
  readonly pid: number
  passedLimit: boolean
}

const listProcesses = Effect.map(
  runOnHost(["ps", "ax", "-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "rss="]),
  ({ stdout }) =>
    stdout.split("\n").map((line): Listed => {
      const [pid = 0, parent = -1, group = -1, kibibytes = 0] = line.trim().split(/\s+/).map(Number)
      return { pid, parent, group, bytes: kibibytes * 1024 }
    }),
)

/** Gives a way to find a command's processes: those of its group, and all that descend from them. */
function families(all: ReadonlyArray<Listed>) {
  const [groups, children] = [Map.groupBy(all, ({ group }) => group), Map.groupBy(all, ({ parent }) => parent)]
  return (leader: number): Array<Listed> => {
    const family = new Set(groups.get(leader))
    for (const { pid } of family) for (const child of children.get(pid) ?? []) family.add(child)
    return [...family]
  }
}

export const startMemoryWatch = Effect.gen(function* () {
  const limits = new Map<Set<Watched>, number>()

  const enforce = Effect.gen(function* () {
    if (limits.size === 0) return
    const familyOf = families(yield* listProcesses)
    for (const [commands, limit] of limits) {
      const all = [...commands].flatMap((command) => familyOf(command.pid).map((each) => ({ ...each, command })))
      const [largest] = all.sort((a, b) => b.bytes - a.bytes)
      if (!largest || all.reduce((total, { bytes }) => total + bytes, 0) <= limit) continue
      largest.command.passedLimit = true
      kill(largest.pid)
    }
  })
  yield* Effect.forkScoped(Effect.forever(Effect.delay(Effect.ignore(enforce), INTERVAL)))

  /** For one sandbox. Gives a way to count a command toward its limit, for as long as that command's scope lasts. */
  return Effect.fnUntraced(function* (limit: number | undefined) {
    const commands = new Set<Watched>()
    if (limit !== undefined) {
      if (!which("ps")) return yield* environmentFault("sandbox.memory needs ps, which is not installed.")
      limits.set(commands, limit)
      yield* Effect.addFinalizer(() => Effect.sync(() => limits.delete(commands)))
    }
    return Effect.fnUntraced(function* (pid: number) {
      const command: Watched = { pid, passedLimit: false }
      commands.add(command)
      yield* Effect.addFinalizer(() => Effect.sync(() => commands.delete(command)))
      return () => command.passedLimit
    })
  })
})
