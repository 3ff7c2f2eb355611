/** A sandbox's footing on this machine: a folder that is removed however Tiltyard ends, and processes under limits. */
import { mkdtempSync } from "node:fs"
import { release } from "node:os"
import * as Effect from "effect/Effect"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type { Limit, SandboxRequest } from "../../core/environment/sandbox.ts"
import { describe, environmentFault } from "../../core/errors.ts"
import { bytesIn, kill, removeFolder, spawn, type Variables } from "../host/spawn.ts"
import { which } from "./host-paths.ts"
import { clearAwayQuickly, MARKER, startJanitor } from "./janitor.ts"
import { makeCgroups } from "./limits/cgroups.ts"
import { MOST_PROCESSES } from "./limits/defaults.ts"
import { watchDisk } from "./limits/disk.ts"
import { startPolling } from "./limits/polling.ts"

/** If the machine itself runs out of memory, the kernel is to kill a sandbox's process and not the trainer. */
const ENTER = `{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
[ -z "$1" ] || ulimit -f "$1"; shift
while [ "$1" != -- ]; do echo 0 >"$1" || exit; shift; done; shift
exec "$@"`

/** From Linux 5.14, the rlimit on processes counts those of one user namespace, and not all of the user's. */
const countsByNamespace = release().localeCompare("5.14", "en", { numeric: true }) >= 0

export const onDisk = <A>(what: string, work: () => A) =>
  Effect.try({ try: work, catch: (error) => environmentFault(`${what}: ${describe(error)}`) })

const newFolder = (parent: string) => onDisk("A sandbox's folder cannot be made", () => mkdtempSync(`${parent}/`))

/** For as long as the scope lasts. A task's files may lie in it, so it is not the janitor's, who acts on what a folder lists. */
export const scopedFolder = (parent: string) =>
  Effect.acquireRelease(newFolder(parent), (folder) => Effect.ignore(removeFolder(folder)))

/** `strays` says that a command's processes can outlive its group, as they can with no namespace. */
export const makeSites = Effect.fnUntraced(function* (strays: boolean) {
  const onHost = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  const janitor = yield* startJanitor
  const cgroups = makeCgroups(janitor.root)
  const poll = yield* startPolling
  const canPoll = which("ps") !== undefined
  const byKernelOrPs = (limit: "memory" | "processes") =>
    cgroups.holds(limit) ? "cgroup" : canPoll ? "polling" : undefined
  const enforces: Record<Limit, string | undefined> = {
    memory: byKernelOrPs("memory"),
    processes: byKernelOrPs("processes"),
    cpus: cgroups.holds("cpus") ? "cgroup" : undefined,
    disk: "polling",
  }

  const open = Effect.fnUntraced(function* ({
    memory,
    processes = MOST_PROCESSES,
    cpus,
    disk,
  }: Pick<SandboxRequest, Limit>) {
    const folder = yield* Effect.acquireRelease(newFolder(janitor.root), (made) => clearAwayQuickly(made, strays))
    const group = yield* onDisk("A limit cannot be set", () => cgroups.limit(folder, { memory, processes, cpus }))
    const leaders = new Set<number>()
    const ifPolled = (limit: Limit, amount?: number) => (enforces[limit] === "polling" ? amount : undefined)
    const polled = yield* poll({
      leaders,
      memory: ifPolled("memory", memory),
      processes: ifPolled("processes", processes),
    })

    const size = onHost(bytesIn(folder))
    let sizeAtFirst = Number.POSITIVE_INFINITY
    const noteSize = yield* Effect.cached(
      Effect.map(size, (bytes) => {
        sizeAtFirst = bytes
      }),
    )
    const killAll = Effect.sync(() => {
      for (const leader of leaders) kill(-leader)
    })
    const written = yield* watchDisk(
      disk,
      Effect.map(size, (bytes) => bytes - sizeAtFirst),
      killAll,
    )

    return {
      folder,
      /** A shell's line for just inside a user namespace. It bounds a fork bomb until polling finds it. */
      backstop:
        cgroups.holds("processes") || strays || !countsByNamespace
          ? ":"
          : `{ ulimit -u ${2 * processes} || ulimit -p ${2 * processes}; } 2>/dev/null`,
      passedLimit: Effect.gen(function* (): Effect.fn.Return<Limit | undefined> {
        return (yield* written.isOverNow) ? "disk" : (group.passed() ?? (yield* polled))
      }),
      spawn: Effect.fnUntraced(function* (argv: ReadonlyArray<string>, env: Variables) {
        if (written.wasOver()) return yield* environmentFault("The sandbox has ended.")
        if (disk !== undefined) yield* noteSize
        const blocks = disk === undefined ? "" : String(Math.ceil(disk / 512))
        const enter = ["/bin/sh", "-c", ENTER, "sh", blocks, ...group.doors, "--"]
        const process = yield* onHost(spawn([...enter, ...argv], { ...env, [MARKER]: `${folder}/` }))
        yield* janitor.watch(process.pid)
        leaders.add(process.pid)
        yield* Effect.addFinalizer(() => Effect.sync(() => leaders.delete(process.pid)))
        return process
      }),
    }
  })
  return { root: janitor.root, enforces, open }
})

export type Site = Effect.Success<ReturnType<Effect.Success<ReturnType<typeof makeSites>>["open"]>>
