/**
 * Confinement by Linux namespaces. Each command has its own processes and its own view of the host, so the
 * agent's servers can neither signal an evaluator nor see its files. A sandbox's commands share three folders
 * and a network, which a process out of their sight holds open.
 */
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { describeExit, runCommand } from "../../core/environment/command.ts"
import type { SandboxRequest } from "../../core/environment/sandbox.ts"
import { lastWords } from "../../core/environment/server.ts"
import { environmentFault } from "../../core/errors.ts"
import { linesOf, spawn } from "../host/spawn.ts"
import { hostView } from "./bubblewrap-view.ts"
import { which } from "./host-paths.ts"
import { type Folders, hostSandboxes, type Walls } from "./host-sandboxes.ts"

const INSIDE: Folders = { work: "/task", home: "/home/agent", tmp: "/tmp" }
const PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const CONFINE = `--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --hostname sandbox
  --cap-drop ALL --die-with-parent --new-session --proc /proc --dev /dev`.split(/\s+/)

/** Gives the words that join a new network with only a loopback address, and a check that it is still there. */
const privateNetwork = Effect.fnUntraced(function* (bwrap: string, nsenter: string) {
  const holder = yield* spawn(
    [bwrap, ...["--unshare-user", "--unshare-net", "--die-with-parent", "--ro-bind", "/", "/"], ...HOLD],
    { PATH },
  )
  const ended = yield* lastWords(holder)
  const pid = yield* Stream.runHead(linesOf(holder.stdout))
  if (Option.isNone(pid)) return yield* environmentFault(`bwrap ${yield* ended}`)
  return {
    join: [nsenter, "--target", pid.value, "--user", "--net", "--preserve-credentials", "--"],
    check: Effect.suspend(() => (holder.isRunning() ? Effect.void : environmentFault("The sandbox was lost."))),
  }
})

const HOLD = ["/bin/sh", "-c", "echo $$; exec cat"]

export const bubblewrapSandboxes = Effect.gen(function* () {
  const [bwrap, nsenter] = [which("bwrap"), which("nsenter")]
  if (!bwrap || !nsenter) return yield* environmentFault(`${bwrap ? "nsenter" : "bwrap"} is not installed`)

  const build = Effect.fnUntraced(function* (folders: Folders, request: SandboxRequest) {
    const network = request.network ? { join: [], check: Effect.void } : yield* privateNetwork(bwrap, nsenter)
    const own = (["tmp", "home", "work"] as const).flatMap((name) => ["--bind", folders[name], INSIDE[name]])
    const onHost = (paths: ReadonlyArray<string>) => paths.map((path) => resolve(request.folder, path))
    const [mounts, hidden] = [onHost(request.mounts ?? []), onHost(request.hidden)]
    return {
      inside: INSIDE,
      path: PATH,
      check: network.check,
      enter: ({ needs, named }) => [
        ...[...network.join, bwrap, ...CONFINE, ...own],
        ...hostView({ needs, mounts, hidden: hidden.filter((path) => !named.includes(path)) }),
        ...["--chdir", "/", "--"],
      ],
    } satisfies Walls
  })
  const sandboxes = yield* hostSandboxes({ kind: "bubblewrap", confines: true, toolchain: ["node", "python3"], build })

  // It can be installed and still not work, where the kernel or a container forbids user namespaces.
  const trial = yield* sandboxes.open({ folder: "/", hidden: [] }).pipe(
    Effect.flatMap((sandbox) => runCommand(sandbox, { argv: ["true"] })),
    Effect.scoped,
  )
  return trial.code === 0 ? sandboxes : yield* environmentFault(`a trial command ${describeExit(trial)}`)
})
