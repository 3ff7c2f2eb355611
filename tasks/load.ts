/** Loads a task file in YAML, JSON or TypeScript, or one that was made in code. */
import { existsSync, readdirSync } from "node:fs"
import { readFile } from "node:fs/promises"
import { basename, dirname, extname, isAbsolute, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import { BadInput } from "../core/errors.ts"
import type { Locate } from "../core/problems.ts"
import { parseRows } from "../core/task/rows.ts"
import { serverFields, type TaskFile } from "../core/task/schema.ts"
import { makeTasks } from "../core/task/task.ts"
import { checkOnDisk } from "./checks.ts"
import { readDocument, readText } from "./document.ts"
import { importModule } from "./module.ts"
import { importNamedFunctions } from "./named-functions.ts"
import { loadToolFiles } from "./tools/files/load.ts"
import { builtins } from "./tools/index.ts"

/** The keys under which a number is a number. */
const NUMERIC =
  "limits weight seconds arguments inputSchema network stateless shared processes cpus callsPerSecond".split(" ")

function isText([first = "", ...rest]: ReadonlyArray<string>): boolean {
  if (["dataset", "heldOut"].includes(first)) return rest.length > 0
  const isOption = first === "mcpServers" && rest[1] !== undefined && !(rest[1] in serverFields)
  return !isOption && ![first, ...rest].some((key) => NUMERIC.includes(key))
}

/** `hidden` lists more that no server may see, such as the run's folder. */
export const loadTasks = Effect.fnUntraced(function* (source: string | TaskFile, hidden: ReadonlyArray<string> = []) {
  const fs = yield* FileSystem
  const file = typeof source === "string" ? source : undefined
  const folder = file ? dirname(file) : "."
  const { value, locate } = file ? yield* read(file) : { value: source, locate: () => "task" }
  const modules = yield* importNamedFunctions(value, folder, locate)
  const own = yield* loadToolFiles(value, resolve(folder), locate)
  const ownFiles = Object.keys(own).map((name) => resolve(folder, name))
  const secret = [...hidden, ...modules, ...ownFiles, ...(file ? [file] : []), join(folder, ".env"), ".env"].map(
    (path) => resolve(path),
  )

  return yield* makeTasks(value, {
    name: file ? basename(file, extname(file)) : "task",
    folder: resolve(folder),
    hidden: secret,
    condense: (paths) =>
      condense(
        paths.map((path) => resolve(folder, path)),
        resolve(folder),
      ),
    variables: process.env,
    locate,
    builtins: { ...builtins, ...own },
    readBytes: (path) => readFile(resolve(folder, path)),
    check: (spec) => checkOnDisk(spec, folder),
    readRows: Effect.fnUntraced(
      function* (path) {
        const rows = isAbsolute(path) ? path : join(folder, path)
        secret.push(resolve(rows))
        return yield* parseRows(yield* readText(rows), rows)
      },
      Effect.provideService(FileSystem, fs),
    ),
  })
})

function read(file: string): Effect.Effect<{ value: unknown; locate: Locate }, BadInput, FileSystem> {
  if (/\.(ya?ml|json)$/i.test(file)) return readDocument(file, isText)
  if (!/\.[cm]?[jt]s$/.test(file)) return new BadInput({ message: `${file}: a task file ends in .yaml, .json or .ts.` })
  return Effect.map(importModule(file), (value) => ({ value, locate: () => file }))
}

/** A folder of one hidden thing a row stands for them all, which spares every sandbox a long list. */
const condense = (paths: ReadonlyArray<string>, taskFolder: string): Array<string> =>
  [...Map.groupBy(new Set(paths), (path) => dirname(path))].flatMap(([parent, inside]) => {
    const mayBeWhole = inside.length > 1 && parent.startsWith(`${taskFolder}/`) && existsSync(parent)
    const hidden = new Set(inside)
    return mayBeWhole && readdirSync(parent).every((name) => hidden.has(join(parent, name))) ? [parent] : inside
  })
