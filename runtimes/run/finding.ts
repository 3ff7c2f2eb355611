import { existsSync, readdirSync, statSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { BadInput } from "../../core/errors.ts"
import type { Manifest } from "../../core/run/record.ts"
import { isLock } from "./lock.ts"
import { readManifest } from "./reading.ts"

export const RUNS = "runs"

export const runPrefix = (tasks: string): string => `${tasks.replace(/[^\w.-]+/g, "-")}-`

export function requireFree(folder: string): Effect.Effect<void, BadInput> {
  // These are all that a run leaves if it is killed as it begins.
  const counts = (name: string) => !isLock(name) && name !== "run.json.partial"
  if (!existsSync(folder) || (statSync(folder).isDirectory() && !readdirSync(folder).some(counts))) return Effect.void
  const advice = existsSync(join(folder, "run.json")) ? " To go on with that run, add --resume." : ""
  return new BadInput({ message: `--out: ${folder} is not empty, and a run overwrites nothing.${advice}` })
}

/** The run at `out`, if there is one yet. With no `out`, the newest of these tasks in `runs/`. */
export const findRun = Effect.fnUntraced(function* (command: Manifest["command"], tasks: string, out?: string) {
  if (out) return existsSync(join(out, "run.json")) ? { folder: out, manifest: yield* readManifest(out) } : undefined
  const names = existsSync(RUNS) ? readdirSync(RUNS).filter((name) => name.startsWith(runPrefix(tasks))) : []
  for (const name of names.sort().reverse()) {
    const folder = join(RUNS, name)
    const manifest = existsSync(join(folder, "run.json")) ? yield* readManifest(folder) : undefined
    if (manifest?.command === command && manifest.tasks === tasks && !manifest.regraded) return { folder, manifest }
  }
  return yield* new BadInput({ message: `--resume: ${RUNS}/ has no ${command} run of ${tasks}. Name one with --out.` })
})
