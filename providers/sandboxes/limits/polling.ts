/**
 * Holds sandboxes to their limits on memory and processes where the kernel will not, by listing processes and
 * killing. An rlimit cannot hold memory: Node 24, for one, reserves over 500 MB that it never touches.
 */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type { Limit } from "../../../core/environment/sandbox.ts"
import { kill, runOnHost } from "../../host/spawn.ts"

interface Listed {
  readonly pid: number
  readonly parent: number
  readonly group: number
  readonly bytes: number
}

interface Watched {
  readonly memory: number | undefined
  readonly processes: number | undefined
  /** The first process of each of its commands. */
  readonly leaders: ReadonlySet<number>
  passed?: Limit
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

function enforceOn(sandbox: Watched, familyOf: (leader: number) => Array<Listed>): void {
  const { memory = Number.POSITIVE_INFINITY, processes = Number.POSITIVE_INFINITY } = sandbox
  const all = [...sandbox.leaders].flatMap(familyOf).sort((a, b) => b.bytes - a.bytes)
  if (all.length > processes) {
    sandbox.passed ??= "processes"
    for (const pid of [...[...sandbox.leaders].map((leader) => -leader), ...all.map(({ pid }) => pid)]) kill(pid)
  } else if (all[0] && all.reduce((total, { bytes }) => total + bytes, 0) > memory) {
    sandbox.passed ??= "memory"
    kill(all[0].pid)
  }
}

export const startPolling = Effect.gen(function* () {
  const watched = new Set<Watched>()
  const enforce = Effect.gen(function* () {
    if (watched.size === 0) return
    const familyOf = families(yield* listProcesses)
    for (const sandbox of watched) enforceOn(sandbox, familyOf)
  }).pipe(Effect.ignore, Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner))

  const round = Effect.flatMap(Effect.timed(enforce), ([took]) => {
    const usual = [...watched].some(({ memory }) => memory !== undefined) ? 200 : 500
    return Effect.sleep(Math.min(2000, Math.max(usual, 4 * Duration.toMillis(took))))
  })
  yield* Effect.forkScoped(Effect.forever(round))

  /** Watches one sandbox for as long as the scope lasts. Gives the limit that it has passed, if any. */
  return Effect.fnUntraced(function* (sandbox: Watched) {
    if (sandbox.memory !== undefined || sandbox.processes !== undefined) {
      watched.add(sandbox)
      yield* Effect.addFinalizer(() => Effect.sync(() => watched.delete(sandbox)))
    }
    return Effect.map(sandbox.memory === undefined ? Effect.void : enforce, () => sandbox.passed)
  })
})
