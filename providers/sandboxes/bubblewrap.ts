/**
 * Confinement by Linux namespaces. Each command has its own processes and its own view of the host, so the
 * agent's servers can neither signal an evaluator nor see its files. A sandbox's commands share three folders
 * and a network, which a process out of their sight holds open.
 */
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import { describeExit, runCommand } from "../../core/environment/command.ts"
import type { SandboxRequest } from "../../core/environment/sandbox.ts"
import { environmentFault } from "../../core/errors.ts"
import { hostView } from "./bubblewrap-view.ts"
import { SYSTEM_PATH, startHolder } from "./holder.ts"
import { which } from "./host-paths.ts"
import { type Folders, hostSandboxes, type Walls } from "./host-sandboxes.ts"

const INSIDE: Folders = { work: "/task", home: "/home/agent", tmp: "/tmp" }

/** Left to itself, bubblewrap lets a command write the kernel's settings if Tiltyard runs as root. */
const CONFINE = `--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --hostname sandbox
  --cap-drop ALL --die-with-parent --new-session --proc /proc --ro-bind /proc/sys /proc/sys --dev /dev`.split(/\s+/)

const AS_ROOT = ["--uid", "0", "--gid", "0"]

export const bubblewrapSandboxes = Effect.gen(function* () {
  const [bwrap, nsenter] = [which("bwrap"), which("nsenter")]
  if (!bwrap || !nsenter) return yield* environmentFault(`${bwrap ? "nsenter" : "bwrap"} is not installed`)
  const ownNetwork = [bwrap, "--unshare-user", "--unshare-net", "--die-with-parent", "--ro-bind", "/", "/"]

  const build = Effect.fnUntraced(function* (request: SandboxRequest) {
    const holder = request.network ? undefined : yield* startHolder(ownNetwork)
    const join = holder ? [nsenter, "--target", holder.pid, "--user", "--net", "--preserve-credentials", "--"] : []
    const onHost = (paths: ReadonlyArray<string>) => paths.map((path) => resolve(request.folder, path))
    const [mounts, hidden] = [onHost(request.mounts ?? []), onHost(request.hidden)]
    return {
      path: SYSTEM_PATH,
      check: holder?.check ?? Effect.void,
      inside: () => INSIDE,
      enter: ({ needs, named, uid, nests }, folders) => [
        ...[...join, bwrap, ...CONFINE, ...(uid === undefined ? [] : ["--uid", uid, "--gid", uid])],
        ...(nests ? [...AS_ROOT, "--cap-add", "ALL"] : []),
        ...(["tmp", "home", "work"] as const).flatMap((name) => ["--bind", folders[name], INSIDE[name]]),
        ...hostView({ needs, mounts, hidden: hidden.filter((path) => !named.includes(path)) }),
        ...["--chdir", "/", "--"],
      ],
      enterToCopy: (folder) => [
        ...[bwrap, ...CONFINE, "--unshare-net", ...AS_ROOT, "--cap-add", "CAP_DAC_OVERRIDE"],
        ...[...hostView({ needs: [], mounts: [], hidden: [] }), "--bind", folder, folder, "--chdir", "/", "--"],
      ],
    } satisfies Walls
  })
  const sandboxes = yield* hostSandboxes({
    kind: "bubblewrap",
    confines: true,
    nests: true,
    toolchain: ["node", "python3"],
    build,
  })

  // It can be installed and still not work, where the kernel or a container forbids user namespaces.
  const trial = yield* sandboxes.open({ folder: "/", hidden: [] }).pipe(
    Effect.flatMap((sandbox) => runCommand(sandbox, { argv: ["true"] })),
    Effect.scoped,
  )
  return trial.code === 0 ? sandboxes : yield* environmentFault(`a trial command ${describeExit(trial)}`)
})
