/** Loads a task file in YAML, JSON or TypeScript, or one that was made in code. */
import { existsSync, readdirSync } from "node:fs"
import { readFile } from "node:fs/promises"
import { basename, dirname, extname, isAbsolute, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { BadInput } from "../core/errors.ts"
import { type Locate, suggest } from "../core/problems.ts"
import { Progress } from "../core/progress.ts"
import type { TaskFile as TaskFileWith } from "../core/task/schema.ts"
import { makeTasks } from "../core/task/task.ts"
import { checkOnDisk } from "./checks.ts"
import type { Given, Imported } from "./importers/index.ts"
import { importNamedFunctions } from "./named-functions.ts"
import { rowFormats } from "./recipes/index.ts"
import { evaluatorKinds } from "./rewards/index.ts"
import { datasetRows, inlineRows, isAddress } from "./rows/dataset.ts"
import { isOnHub } from "./rows/hub.ts"
import type { RowFormat } from "./rows/row-format.ts"
import { openSpool } from "./rows/spool.ts"
import { readSource } from "./source.ts"
import { loadToolFiles } from "./tools/files/load.ts"
import { builtins } from "./tools/index.ts"

export type TaskFile = TaskFileWith<(typeof evaluatorKinds)[number]> & {
  readonly rowFormat?: string | RowFormat
}

/** `hidden` lists more that no server may see, such as the run's folder. */
export const loadTasks = Effect.fnUntraced(function* (
  source: string | TaskFile,
  hidden: ReadonlyArray<string> = [],
  given: Given = {},
) {
  const file = typeof source === "string" ? source : undefined
  const loaded: Imported = file ? yield* readSource(file, given) : { value: source, locate: () => "task" }
  const { value, locate = () => file ?? "task", folder = file && !isOnHub(file) ? dirname(file) : "." } = loaded
  const modules = yield* importNamedFunctions(value, folder, locate)
  const own = yield* loadToolFiles(value, resolve(folder), locate)
  const ownFiles = Object.keys(own).map((name) => resolve(folder, name))
  const written = [...modules, ...ownFiles, ...(loaded.hidden ?? []), ...(file && !isOnHub(file) ? [file] : [])]
  const secret = [...hidden, ...written, join(folder, ".env"), ".env"].map((path) => resolve(path))
  const format = loaded.rowFormat ?? (yield* formatOf(Object(value).rowFormat, locate))
  const reading = {
    format,
    entryOf: new Map(),
    hide: (path: string) => void secret.push(path),
    progress: yield* Progress,
  }

  return yield* makeTasks(withRows(value, given), {
    evaluators: evaluatorKinds,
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
    readRows: (path, columns) =>
      Effect.sync(() => datasetRows(isAbsolute(path) || isAddress(path) ? path : join(folder, path), columns, reading)),
    shapeRows: format && ((rows) => inlineRows(rows, join(folder, basename(file ?? "task")), format, reading)),
    spool: openSpool(),
  })
})

/** A `file.ts#export` has become a function by now. */
function formatOf(named: unknown, locate: Locate): Effect.Effect<RowFormat | undefined, BadInput> {
  if (typeof named === "function") return Effect.succeed((file) => named(file))
  if (typeof named !== "string") return Effect.undefined
  if (Object.hasOwn(rowFormats, named)) return Effect.succeed(rowFormats[named])
  const advice = suggest(named, Object.keys(rowFormats))
  return new BadInput({ message: `${locate(["rowFormat"])}: there is no rowFormat "${named}".${advice}` })
}

/** Other rows bring their own held-out ones. A share still holds. */
function withRows(file: unknown, { dataset, heldOut }: Given): unknown {
  if (!Predicate.isObject(file)) return file
  const here = (paths: ReadonlyArray<string>) => paths.map((path) => (isAddress(path) ? path : resolve(path)))
  return {
    ...file,
    ...(dataset && { dataset: here(dataset), heldOut: typeof file.heldOut === "number" ? file.heldOut : undefined }),
    ...(heldOut && { heldOut: typeof heldOut === "number" ? heldOut : here(heldOut) }),
  }
}

/** A folder of one hidden thing a row stands for them all, which spares every sandbox a long list. */
const condense = (paths: ReadonlyArray<string>, taskFolder: string): Array<string> =>
  [...Map.groupBy(new Set(paths), (path) => dirname(path))].flatMap(([parent, inside]) => {
    const mayBeWhole = inside.length > 1 && parent.startsWith(`${taskFolder}/`) && existsSync(parent)
    const hidden = new Set(inside)
    return mayBeWhole && readdirSync(parent).every((name) => hidden.has(join(parent, name))) ? [parent] : inside
  })
