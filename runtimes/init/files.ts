/** The files that `init` writes. None that is there is changed, unless `force` says so. */

import { existsSync, readFileSync } from "node:fs"
import { appendFile, writeFile } from "node:fs/promises"
import { dirname } from "node:path"
import { parseEnv } from "node:util"
import * as Effect from "effect/Effect"
import { BadInput, describe, RunFailed } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import { makeFolder } from "../../providers/host/folders.ts"
import { attempt } from "../../providers/sandboxes/host-paths.ts"
import type { Variable } from "../../tasks/init/variables.ts"

const writing = (file: string, work: () => Promise<void>) =>
  Effect.tryPromise({
    try: work,
    catch: (error) => new RunFailed({ message: `${file} cannot be written: ${describe(error)}` }),
  }).pipe(Effect.uninterruptible)

export function requireNew(file: string, force: boolean): Effect.Effect<void, BadInput> {
  if (!/\.ya?ml$/i.test(file)) return new BadInput({ message: "--out: the task file's name must end in .yaml." })
  if (force || !existsSync(file)) return Effect.void
  return new BadInput({ message: `${file} is there already. Name another with --out, or replace it with --force.` })
}

export const writeNew = (file: string, text: string, force: boolean) =>
  writing(file, async () => {
    makeFolder(dirname(file))
    await writeFile(file, text, { flag: force ? "w" : "wx" })
  })

/** The task files of one folder share it. */
export function writeSchema(file: string, text: string, force: boolean) {
  if (force || !existsSync(file)) return writeNew(file, text, force)
  if (attempt(() => readFileSync(file, "utf8")) === text) return Effect.void
  return notify(`${file} is not this version's, and is left as it is. To renew it: tiltyard init --schema > ${file}`)
}

/** Adds to `.env`, and gives the names that it added. A value that no quotes can hold is left out. */
export const saveSecrets = Effect.fnUntraced(function* (variables: ReadonlyArray<Variable>) {
  const lines = new Map<string, string>()
  for (const { name, value } of variables) {
    const quoted = ["'", '"', "`"].map((quote) => `${name}=${quote}${value}${quote}`)
    const line = quoted.find((each) => parseEnv(each)[name] === value)
    if (line) lines.set(name, line)
  }
  if (lines.size === 0) return []
  const gap = existsSync(".env") ? "\n" : ""
  yield* writing(".env", () => appendFile(".env", `${gap}${[...lines.values()].join("\n")}\n`, { mode: 0o600 }))
  return [...lines.keys()]
})
