/** What a process and all its descendants have used, from Linux's /proc. */
import { readdirSync, readFileSync } from "node:fs"
import { sum } from "../core/sum.ts"

const TICKS_A_SECOND = 100

/** Empty for a process that has just ended. */
function read(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "utf8")
  } catch {
    return ""
  }
}

function childrenOf(pid: string): Array<string> {
  try {
    return readdirSync(`/proc/${pid}/task`).flatMap((task) => read(`${pid}/task/${task}/children`).match(/\d+/g) ?? [])
  } catch {
    return []
  }
}

const treeOf = (pid: string, isIn = (_: string) => true): Array<string> =>
  isIn(pid) ? [pid, ...childrenOf(pid).flatMap((child) => treeOf(child, isIn))] : []

/** It includes the descendants that have ended and been waited for. */
export function cpuSeconds(pid: number): number {
  const ticks = treeOf(String(pid)).flatMap(
    (each) => read(`${each}/stat`).split(") ").at(-1)?.split(" ").slice(11, 15) ?? [],
  )
  return sum(ticks.map(Number)) / TICKS_A_SECOND
}

/** Its peak RSS, in bytes. */
const peakOf = (pid: string): number => 1024 * Number(/VmHWM:\s*(\d+)/.exec(read(`${pid}/status`))?.[1] ?? 0)

/** That of the child of this process whose words hold `word`. */
export function peakOfChild(word: string): number {
  const child = childrenOf("self").find((pid) => read(`${pid}/cmdline`).includes(word))
  return child ? peakOf(child) : Number.NaN
}

/** Gives a function that stops watching, and gives the peak RSS in bytes. It leaves out programs whose words hold `apart`. */
export function watchMemory(pid: number, apart: string): () => number {
  let [peak, before] = [0, [String(pid)]]
  function look(): void {
    const tree = treeOf(String(pid), (each) => !read(`${each}/cmdline`).includes(apart))
    // A child that has yet to start its program shows its parent's memory, so one must be seen twice.
    peak = Math.max(peak, sum(tree.filter((each) => before.includes(each)).map(peakOf)))
    before = tree
  }
  const timer = setInterval(look, 500)
  return () => {
    clearInterval(timer)
    look()
    return peak
  }
}
