/** From an entry of `dataset` to its rows: finds its files, here or on the hub, and applies the `rowFormat`. */
import { existsSync, readdirSync, statSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import type { SourcedRow } from "../../core/task/rows.ts"
import { type DataFile, hubFiles, isOnHub } from "./hub.ts"
import { refusal } from "./limits.ts"
import { patternOf } from "./pattern.ts"
import { readRows } from "./read.ts"
import type { RowFormat } from "./row-format.ts"
import { countDropped, type Listeners, noticeTo, shapeFor } from "./shaping.ts"

interface Reading extends Listeners {
  readonly format: RowFormat | undefined
  /** For each file that has been read, the entry that named it. */
  readonly entryOf: Map<string, string>
}

export const isAddress = (path: string): boolean => /^\w+:\/\//.test(path)

const localFile = (name: string): DataFile => ({
  name,
  path: async () => resolve(name),
  beside: (other) => localFile(resolve(dirname(name), other)),
})

async function filesOf(entry: string, progress: Reading["progress"]): Promise<ReadonlyArray<DataFile>> {
  if (isOnHub(entry)) return hubFiles(entry, progress)
  if (isAddress(entry)) throw refusal(entry, "of addresses, only hf://datasets/… is read. Download the file")
  if (!entry.includes("*") || existsSync(entry)) return [localFile(entry)]
  const { folder, isDeep, among } = patternOf(entry)
  const all = existsSync(folder || ".") ? readdirSync(folder || ".", { recursive: isDeep, encoding: "utf8" }) : []
  const files = among(all)
    .map((name) => join(folder, name))
    .filter((path) => !statSync(path, { throwIfNoEntry: false })?.isDirectory())
  if (files.length === 0) throw refusal(entry, "no file matches")
  return files.map(localFile)
}

export async function* datasetRows(entry: string, columns: ReadonlyArray<string>, reading: Reading) {
  const { format, hide, progress } = reading
  const dropped = countDropped(entry, progress)
  for (const file of await filesOf(entry, progress)) {
    const path = await file.path()
    hide(path)
    noteEntry(file.name, path, entry, reading)
    const rows = readRows(path, { name: file.name, columns, notice: noticeTo(progress) })
    // A file that is missing or broken says so, before its format can say something else.
    const first = await rows.next()
    try {
      const shape = format && (await shapeFor(file, format, reading))
      for (let next = first; !next.done; next = await rows.next()) {
        if (shape) for (const row of dropped.note(next.value, shape(next.value))) yield row
        else yield next.value
      }
    } finally {
      await rows.return(undefined)
    }
  }
  dropped.tell()
}

/** `data/*` may well take in the file of held-out rows, which would then be trained on. */
function noteEntry(name: string, path: string, entry: string, { entryOf, progress }: Reading): void {
  const other = entryOf.get(path)
  entryOf.set(path, entry)
  if (other && `${other}${entry}`.includes("*")) {
    noticeTo(progress)(`Warning: ${name} is read twice, as ${other} and as ${entry}.`)
  }
}

/** Rows that stand in the task file at `path`. */
export async function* inlineRows(
  rows: ReadonlyArray<SourcedRow>,
  path: string,
  format: RowFormat,
  listeners: Listeners,
) {
  const shape = await shapeFor(localFile(path), format, listeners)
  const dropped = countDropped(path, listeners.progress)
  for (const row of rows) yield* dropped.note(row, shape(row))
  dropped.tell()
}

export async function firstRowOf(entry: string, progress: Reading["progress"]) {
  const [file = localFile(entry)] = await filesOf(entry, progress)
  const path = await file.path()
  for await (const { row } of readRows(path, { name: file.name })) return { path, firstRow: row }
  return { path }
}
