/**
 * A real Ray cluster. The head, which has no CPUs, is in our network namespace. Each other node has a network, a name,
 * processes and a temporary folder of its own, and shares the rest of the file system.
 */
import { execFileSync } from "node:child_process"
import { readFileSync, readlinkSync } from "node:fs"
import { dirname, join } from "node:path"
import { PATH, startApart } from "./apart.ts"

export const PROGRAMS = "bwrap ip"

const HEAD = "10.77.0.1"
export const addressOf = (number: number) => `10.77.0.${10 + number}`

const ip = (line: string) => execFileSync("ip", line.split(" "), { env: { PATH } })

const rayStart = (flags: string) =>
  `RAY_USAGE_STATS_ENABLED=0 RAY_memory_monitor_refresh_ms=0 RAY_enable_worker_prestart=0 RAY_prestart_worker_first_driver=0 \
  "${dirname(process.env.TILTYARD_RAY_PYTHON ?? "")}/ray" start --object-store-memory 80000000 --disable-usage-stats --include-log-monitor false ${flags}`

async function started(apart: ReturnType<typeof startApart>, log: string) {
  await apart.until(() => readFileSync(log, "utf8").includes("Ray runtime started"))
  return apart
}

/** With one CPU it has room for four sandboxes of the usual size. `before` is a shell's line to run there first. */
export async function startNode(number: number, { cpus = 1, before = ":", flags = "" } = {}) {
  const [folder = "", link] = [process.env.TEST_CLUSTER_FOLDER, `node${number}`]
  const log = join(folder, `${link}-${Date.now()}.log`)
  const script = `hostname ${link}; mount -t tmpfs none "$TMPDIR"; ${before}
until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
ip link set lo up; ip address add ${addressOf(number)}/24 dev eth0; ip link set eth0 up
${rayStart(`--address ${HEAD}:6379 --node-ip-address ${addressOf(number)} --num-cpus ${cpus} --memory ${2 ** 34} ${flags}`)}`
  const node = startApart(script, log, ["-n"])
  await node.until(() => readlinkSync(`/proc/${node.pid}/ns/net`) !== readlinkSync("/proc/self/ns/net"))
  ip(`link add ${link} type veth peer name eth0 netns ${node.pid}`)
  ip(`link set ${link} master nodes up`)
  return started(node, log)
}

/** Packets to and from the node are dropped, with no word to either side. */
export const cutLink = (number: number) => void ip(`link set node${number} nomaster`)
export const mendLink = (number: number) => void ip(`link set node${number} master nodes`)

/** Sets the variables that lead a test to it. Gives what stops it. */
export async function startRay(folder: string, count = 3) {
  for (const line of ["link add nodes type bridge", `address add ${HEAD}/24 dev nodes`, "link set nodes up"]) ip(line)
  Object.assign(process.env, {
    RAY_ADDRESS: `${HEAD}:6379`,
    RAY_AUTH_MODE: "token",
    RAY_AUTH_TOKEN: crypto.randomUUID(),
  })
  const log = join(folder, "head.log")
  const flags = `--head --node-ip-address ${HEAD} --num-cpus 0 --include-dashboard false --no-monitor --temp-dir ${folder}/ray`
  const head = await started(startApart(rayStart(flags), log), log)
  const nodes: Array<typeof head> = []
  // One at a time, or two would take the same name for a socket in the folder that they share.
  while (nodes.length < count) nodes.push(await startNode(nodes.length + 1))
  process.env.TEST_RAY_NODES = nodes.map(({ pid }) => pid).join()
  return () => Promise.all([head, ...nodes].map((each) => each.stop()))
}
