/** Who can enter a heat, and the command that starts each. */
import { join } from "node:path"
import { packageRoot } from "../../providers/host/package-root.ts"
import { pythonWith } from "../../test/support/overlay.ts"
import type { Entrant } from "./heat.ts"

const here = (file: string) => join(import.meta.dirname, file)
const installed = (program: string) => join(packageRoot, "node_modules/.bin", program)

export const RUNTIMES = {
  Node: [process.execPath],
  Bun: [installed("bun")],
  Deno: [installed("deno"), "run", "-A"],
} as const

export type Runtime = keyof typeof RUNTIMES

export const tiltyardOn =
  (runtime: Runtime, sandbox = "process"): Entrant =>
  (workload) => [...RUNTIMES[runtime], here("tiltyard.ts"), workload, sandbox]

export const bareLoop: Entrant = (workload) => [process.execPath, here("bare.ts"), workload]

/** Installs it, the first time, as `test/requirements/long/REQUIREMENTS.txt` pins it. */
export async function peer(script: string, requirements: string): Promise<Entrant> {
  const python = await pythonWith(`long/${requirements}`)
  return (workload) => [python, here(`peers/${script}`), workload]
}
