/** Peak memory, from Linux's /proc. */
import { readdirSync, readFileSync } from "node:fs"

const read = (path: string) => readFileSync(`/proc/${path}`, "utf8")

/** The peak RSS in bytes of the child of this process whose words hold `word`. */
export function peakOfChild(word: string): number {
  const children = readdirSync("/proc/self/task").flatMap((id) => read(`self/task/${id}/children`).match(/\d+/g) ?? [])
  const child = children.find((pid) => read(`${pid}/cmdline`).includes(word))
  return 1024 * Number(/VmHWM:\s*(\d+)/.exec(read(`${child}/status`))?.[1])
}
