/** The files that an evaluator names, and what they hold, for its digest. */
import { createHash } from "node:crypto"
import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Predicate from "effect/Predicate"
import type { Row } from "../../core/task/functions.ts"
import { fieldsIn, fill } from "../../core/task/template.ts"
import { attempt } from "../../providers/sandboxes/host-paths.ts"

/** A larger file counts by its size, since every run waits for these before it starts. */
const MOST_BYTES = 2 ** 24
/** Running tests writes these. */
const CACHES = ["__pycache__", ".pytest_cache"]

const UNDER_TASKDIR = /\{\{\s*taskdir\s*\}\}(?:\{\{.*?\}\}|[^\s"':;|&)<>])*/g

export const sha = (data: string | Uint8Array) => createHash("sha256").update(data).digest("hex")

export const rowFieldsIn = (template: unknown) =>
  [...fieldsIn(template).keys()].filter((name) => !["workdir", "taskdir", "PORT"].includes(name)).sort()

/** Gives whether it was not among them before. */
function addNew(seen: Set<string>, path: string): boolean {
  const isNew = !seen.has(path)
  seen.add(path)
  return isNew
}

/** Of a file, or of all in a folder, wherever that is. Links may go round, so a folder is `seen` only once. */
export const contentsOf = (path: string, seen = new Set<string>()): unknown =>
  attempt(() => {
    const found = statSync(path)
    if (found.isFile()) return found.size > MOST_BYTES ? found.size : sha(readFileSync(path))
    if (!found.isDirectory() || !addNew(seen, realpathSync(path))) return null
    const names = readdirSync(path).filter((name) => !CACHES.includes(name))
    return names.sort().map((name) => [name, contentsOf(join(path, name), seen)])
  })

/** Its folder of `files`, and what its command names within the task's `folder`, as a word or in a shell's line. */
export function pathsIn(folder: string, files: unknown, argv: ReadonlyArray<unknown> = []): Array<string> {
  const named = argv
    .filter(Predicate.isString)
    .flatMap((word) => word.split(`${resolve(folder)}/`).slice(1))
    .flatMap((rest) => [rest, rest.replace(/[\s"':;|&)<>].*/s, "")])
    .map((name) => resolve(folder, name))
    // The folder itself holds the task file, and often its runs.
    .filter((path) => path.startsWith(`${resolve(folder)}/`))
  return [...new Set([...(typeof files === "string" ? [resolve(folder, files)] : []), ...named])]
}

/** Where rows fill in its paths: gives what is at those of a row, unless an earlier one had them. */
export function filesByRow(folder: string, { files, run }: Row) {
  const words = (Array.isArray(run) ? run : []).flatMap((word) => String(word).match(UNDER_TASKDIR) ?? [])
  const template = [typeof files === "string" ? files : null, ...words]
  if (rowFieldsIn(template).length === 0) return undefined
  const seen = new Set<string>()
  return (row: Row) => {
    const [named, ...argv] = fill(template, { ...row, taskdir: folder }, {}).value as Array<unknown>
    return pathsIn(folder, named, argv).map((path) => addNew(seen, path) && contentsOf(path))
  }
}
