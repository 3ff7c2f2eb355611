/** What a job may use, from made-up /proc and /sys folders, and from this machine's own. */
import { writeFileSync } from "node:fs"
import { availableParallelism, totalmem } from "node:os"
import { join } from "node:path"
import { expect, it } from "vitest"
import { linuxMachine } from "../../../providers/host/machine.ts"
import { folderWith } from "../../support/machine.ts"

const stat = (...cores) => cores.map(([busy, idle], at) => `cpu${at} ${busy} 0 0 ${idle} 0 0 0 0 0 0\n`).join("")
const host = { "proc/meminfo": "MemTotal: 99 kB\nMemAvailable:   50 kB\n", "proc/stat": stat(...Array(4).fill([0, 0])) }

it("counts only the CPUs that the job is pinned to", () => {
  const root = folderWith({ ...host, "proc/self/status": "Cpus_allowed_list:\t0,2-3\n" })
  const machine = linuxMachine(root)
  writeFileSync(join(root, "proc/stat"), stat([100, 0], [100, 0], [50, 50], [0, 100]))
  expect([machine.cpus, machine.read()]).toEqual([3, { cpu: 0.5, freeMemory: 51_200 }])
})

it.for([
  {
    cgroup: "0::/job/step",
    files: {
      "job/step/memory.max": "max",
      "job/memory.max": "9000",
      "job/memory.current": "8000",
      "job/memory.stat": "inactive_file 1500\nactive_file 500\n",
      "job/cpu.max": "150000 100000",
      "job/cpu.stat": "usage_usec 1000000\n",
    },
    later: ["job/cpu.stat", "usage_usec 2200000\n"],
  },
  {
    cgroup: "4:memory:/job/step\n2:cpu,cpuacct:/job",
    files: {
      "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
      "memory/job/memory.limit_in_bytes": "9000",
      "memory/job/memory.usage_in_bytes": "8000",
      "memory/job/memory.stat": "inactive_file 1\ntotal_inactive_file 1500\ntotal_active_file 500\n",
      "cpu/job/cpu.cfs_quota_us": "150000",
      "cpu/job/cpu.cfs_period_us": "100000",
      "cpuacct/job/cpuacct.usage": "1000000000",
    },
    later: ["cpuacct/job/cpuacct.usage", "2200000000"],
  },
])("keeps to the limits of a cgroup above its own: $cgroup", ({ cgroup, files, later: [file, text] }) => {
  const inSys = Object.entries(files).map(([path, contents]) => [`sys/fs/cgroup/${path}`, contents])
  const root = folderWith({ ...host, "proc/self/cgroup": `${cgroup}\n`, ...Object.fromEntries(inSys) })
  let time = 0
  const machine = linuxMachine(root, () => time++)
  writeFileSync(join(root, "sys/fs/cgroup", file), text)
  expect([machine.cpus, machine.read()]).toEqual([2, { cpu: expect.closeTo(0.8), freeMemory: 3000 }])
})

it("reads this machine, if it has a /proc", () => {
  expect(linuxMachine(folderWith())).toBeUndefined()
  if (process.platform !== "linux") return
  const machine = linuxMachine()
  for (const until = performance.now() + 200; performance.now() < until; );
  const { cpu, freeMemory } = machine.read()
  expect(machine.cpus).toBeLessThanOrEqual(availableParallelism() + 1)
  expect(cpu).toBeGreaterThan(0)
  expect(freeMemory).toBeGreaterThan(0)
  expect(freeMemory).toBeLessThan(totalmem())
})
