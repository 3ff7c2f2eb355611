/** A Docker daemon of our own, with its own socket, folders and network. It changes nothing machine-wide. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { chmodSync, existsSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { get } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { which } from "../../providers/sandboxes/host-paths.ts"

const PATH = `${process.env.PATH}:/usr/sbin:/sbin`

export const canStartDocker = (): boolean => process.getuid?.() === 0 && which("dockerd", PATH) !== undefined

/** The daemon is stopped when our end of its input closes, so it cannot outlive us. */
const SCRIPT = `mount -t tmpfs none /run && mount -t tmpfs none /opt && ip link set lo up || exit
exec 3<&0; dockerd "$@" & daemon=$!
{ read -r _ <&3; kill $daemon; } & wait $daemon`

const answers = (socketPath: string) =>
  new Promise<boolean>((resolve) =>
    get({ socketPath, path: "/_ping" }, (response) => resolve(response.resume().statusCode === 200)).on("error", () =>
      resolve(false),
    ),
  )

export async function startDocker(flags: ReadonlyArray<string> = []) {
  const folder = mkdtempSync(join(tmpdir(), "yard-docker-"))
  chmodSync(folder, 0o711)
  const [socket, log] = [join(folder, "docker.sock"), join(folder, "log")]
  const own = /:memory:(.*)/.exec(readFileSync("/proc/self/cgroup", "utf8"))?.[1]
  writeFileSync(join(folder, "daemon.json"), JSON.stringify({ "deprecated-key-path": join(folder, "key.json") }))
  const args = [
    ...["-H", `unix://${socket}`, "--config-file", join(folder, "daemon.json"), "--pidfile", join(folder, "pid")],
    ...["--data-root", join(folder, "data"), "--exec-root", join(folder, "exec"), "--group", "nogroup"],
    ...["--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false"],
    ...(own ? ["--cgroup-parent", join(own, "yard-docker")] : []),
    ...flags,
  ]
  const output = openSync(log, "w")
  const child = spawn("unshare", ["-n", "-m", "sh", "-c", SCRIPT, "sh", ...args], {
    stdio: ["pipe", output, output],
    env: { PATH },
  })
  const exited = once(child, "exit")
  while (!(existsSync(socket) && (await answers(socket)))) {
    if (child.exitCode !== null) throw new Error(`dockerd did not start:\n${readFileSync(log, "utf8")}`)
    await setTimeout(100)
  }
  return {
    address: `unix://${socket}`,
    /** A process in the daemon's network. */
    pid: String(child.pid),
    async stop(): Promise<void> {
      child.stdin?.end()
      await exited
      rmSync(folder, { recursive: true, force: true })
    },
  }
}
