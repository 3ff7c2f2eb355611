/** What this job may use of a Linux machine: the CPUs that it is pinned to, and the limits of every cgroup above it. */
import { existsSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import type { Machine } from "../../core/rollout/machine.ts"

/** Gives nothing where there is no /proc. `root` is where /proc and /sys are. */
export function linuxMachine(root = "/", now = () => performance.now() / 1000): typeof Machine.Service | undefined {
  if (!existsSync(join(root, "proc/meminfo"))) return undefined

  function read(...path: Array<string>): string {
    try {
      return readFileSync(join(root, ...path), "utf8")
    } catch {
      return ""
    }
  }
  const field = (text: string, name: string) => Number(new RegExp(`^${name}:?\\s+(\\d+)`, "m").exec(text)?.[1])

  /** The job's own group and all above it, on version 1 and on version 2. */
  const groups = (controller: string) =>
    [...read("proc/self/cgroup").matchAll(/^\d+:([\w,]*):(\/.*)$/gm)].flatMap(([, names = "", own = "/"]) => {
      if (names !== "" && !names.split(",").includes(controller)) return []
      const paths = [own]
      for (let path = own; path !== "/"; paths.push(path)) path = dirname(path)
      return paths.map((path) => join("sys/fs/cgroup", names && controller, path))
    })
  const number = (group: string, ...files: Array<string>) =>
    files.map((file) => Number.parseFloat(read(group, file))).find((value) => value > 0) ?? Number.NaN

  const capped = groups("memory")
    .map((group) => ({ group, limit: number(group, "memory.max", "memory.limit_in_bytes") }))
    .filter(({ limit }) => limit < 2 ** 60)
  function freeMemory(): number {
    const inGroups = capped.map(({ group, limit }) => {
      const stat = read(group, "memory.stat")
      // Cached files count as used, and give way when memory is wanted.
      const cached = (kind: string) => field(stat, `total_${kind}_file`) || field(stat, `${kind}_file`) || 0
      return (
        limit - (number(group, "memory.current", "memory.usage_in_bytes") || 0) + cached("active") + cached("inactive")
      )
    })
    return Math.max(0, Math.min(field(read("proc/meminfo"), "MemAvailable") * 1024, ...inGroups))
  }

  const pinned = /^Cpus_allowed_list:\s*(\S+)/m.exec(read("proc/self/status"))?.[1] ?? "0-99999"
  const isOurs = (cpu: number) =>
    pinned.split(",").some((range) => {
      const [from = 0, to = from] = range.split("-").map(Number)
      return cpu >= from && cpu <= to
    })
  const cores = () =>
    [...read("proc/stat").matchAll(/^cpu(\d+) (.*)/gm)]
      .filter(([, cpu]) => isOurs(Number(cpu)))
      .map(([, , ticks = ""]) => ticks.split(" ").slice(0, 8).map(Number))
  const quotas = groups("cpu").flatMap((group) => {
    const [quota, period] = read(group, "cpu.max").split(" ").map(Number)
    const cpus = (quota || number(group, "cpu.cfs_quota_us")) / (period || number(group, "cpu.cfs_period_us"))
    return cpus > 0 ? [{ group, cpus }] : []
  })

  /** For the cores and then each quota: what has been used so far, and what could have been. */
  function spent(): Array<readonly [used: number, had: number]> {
    const all = cores()
    const had = all.flat().reduce((sum, ticks) => sum + ticks, 0)
    const idle = all.reduce((sum, [, , , idle = 0, waiting = 0]) => sum + idle + waiting, 0)
    const inQuotas = quotas.map(({ group, cpus }) => {
      const v1 = number(group.replace("cgroup/cpu", "cgroup/cpuacct"), "cpuacct.usage") / 1e9
      return [field(read(group, "cpu.stat"), "usage_usec") / 1e6 || v1, cpus * now()] as const
    })
    return [[had - idle, had], ...inQuotas]
  }

  let before = spent()
  return {
    cpus: Math.ceil(Math.min(cores().length || 1, ...quotas.map(({ cpus }) => cpus))),
    read() {
      const after = spent()
      const shares = after.map(([used, had], at) => (used - (before[at]?.[0] ?? 0)) / (had - (before[at]?.[1] ?? 0)))
      before = after
      return { cpu: Math.min(1, Math.max(0, ...shares.filter(Number.isFinite))), freeMemory: freeMemory() }
    },
  }
}
