/** Finds out what the TASKS argument is, and gives it as a task file's contents. */
import { statSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import { BadInput, describe } from "../core/errors.ts"
import { suggest } from "../core/problems.ts"
import { Progress } from "../core/progress.ts"
import { isRounded } from "../core/task/rows.ts"
import { serverFields } from "../core/task/schema.ts"
import { readDocument } from "./document.ts"
import { type Found, type Given, type Imported, importing } from "./importers/index.ts"
import { importModule, isModule } from "./module.ts"
import { recipeNames } from "./recipes/index.ts"
import { firstRowOf } from "./rows/dataset.ts"
import { isOnHub } from "./rows/hub.ts"
import { holdsList } from "./rows/read.ts"

/** The keys under which a number is a number. */
const NUMERIC = `limits terms weight seconds arguments inputSchema parameters
  network stateless shared processes cpus callsPerSecond`.split(/\s+/)

function isText([first = "", ...rest]: ReadonlyArray<string>, word: string): boolean {
  if (first === "evaluators" && ["value", "op_args"].includes(rest[0] ?? "")) return isRounded(Number(word), word)
  if (["dataset", "heldOut"].includes(first)) return rest.length > 0
  const isOption = first === "mcpServers" && rest[1] !== undefined && !(rest[1] in serverFields)
  return !isOption && ![first, ...rest].some((key) => NUMERIC.includes(key))
}

export const readSource = Effect.fnUntraced(function* (
  argument: string,
  given: Given,
): Effect.fn.Return<Imported, BadInput, FileSystem> {
  if (isModule(argument)) return { value: yield* importModule(argument) }
  if (/\.ya?ml$/i.test(argument) && !isOnHub(argument)) {
    const document = yield* readDocument(argument, isText)
    return yield* importing({ argument, path: argument, isFolder: false, document }, given) ?? Effect.succeed(document)
  }
  const found = yield* look(argument)
  const imported = importing(found, given) ?? (found.document && Effect.succeed(found.document))
  return yield* imported ?? new BadInput({ message: `${argument}: ${whyNoTasks(found)}` })
})

function whyNoTasks({ argument, isFolder, firstRow }: Found): string {
  if (firstRow)
    return "these are rows, of no kind that runs by itself. Give them to a task file or a recipe, with --dataset."
  const rule = "a task file ends in .yaml, .json or .ts."
  if (isFolder || !/^[\w-]+$/.test(argument)) return rule
  return `there is no such recipe, and ${rule}${suggest(argument, recipeNames)}`
}

const look = Effect.fnUntraced(function* (argument: string): Effect.fn.Return<Found, BadInput, FileSystem> {
  const progress = yield* Progress
  const stats = statSync(argument, { throwIfNoEntry: false })
  if (stats?.isDirectory()) return { argument, path: argument, isFolder: true }
  const failed = (error: unknown) => new BadInput({ message: describe(error) })
  const isDocument =
    stats && /\.json$/i.test(argument) && !(yield* Effect.tryPromise({ try: () => holdsList(argument), catch: failed }))
  if (isDocument) return { argument, path: argument, isFolder: false, document: yield* readDocument(argument, isText) }
  const isRows = isOnHub(argument) || /\.(jsonl?|ndjson|parquet|pq|csv|tsv|gz|zst)$|\*/i.test(argument)
  return yield* Effect.tryPromise({ try: () => firstRowOf(argument, progress), catch: failed }).pipe(
    Effect.catch((error) => (isRows ? error : Effect.succeed({ path: argument }))),
    Effect.map((first) => ({ argument, isFolder: false, ...first })),
  )
})
