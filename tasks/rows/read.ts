/** Reads a file's rows, as a stream. What the file holds decides how, since its name may be wrong. */
import { type FileHandle, open } from "node:fs/promises"
import { BadInput, describe } from "../../core/errors.ts"
import type { SourcedRow } from "../../core/task/rows.ts"
import { jsonRows } from "./json.ts"
import { refusal } from "./limits.ts"
import { peek, textOf } from "./text.ts"

interface ReadOptions {
  /** What messages call the file; by default, its path. */
  readonly name?: string
  /** Columns that the reader looks for, which tell a table's header from a title above it. */
  readonly columns?: ReadonlyArray<string>
  /** Hears of what is left out, or may not be what its writer meant. */
  notice?(message: string): void
}

const HEAD_CHARACTERS = 2 ** 16

const CAUSES: Readonly<Record<string, string>> = {
  ENOENT: "no such file",
  EISDIR: "this is a folder. Name its files, with a pattern such as *.parquet",
}

/** Rows are plain JSON. It throws `BadInput`, which names the file, the line and the cause. */
export async function* readRows(
  path: string,
  { name = path, columns = [], notice = () => {} }: ReadOptions = {},
): AsyncGenerator<SourcedRow> {
  let isEmpty = true
  try {
    const handle = await open(path)
    try {
      // A pipe cannot be looked into.
      const magic = (await handle.stat()).isFile() ? (await handle.read(Buffer.alloc(4), 0, 4, 0)).buffer : ""
      const rows = /^PAR[1E]$/.test(magic.toString())
        ? (await import("./parquet/parquet.ts")).parquetRows(handle, name)
        : await rowsOfText(textOf(bytesOf(handle), name), { name, columns, notice })
      for await (const row of rows) {
        isEmpty = false
        yield row
      }
    } finally {
      await handle.close()
    }
  } catch (error) {
    throw error instanceof BadInput ? error : refusal(name, CAUSES[Object(error).code] ?? describe(error))
  }
  if (isEmpty) throw refusal(name, "has no rows")
}

/** Whether a JSON file holds a list, which may be too large to read whole. */
export async function holdsList(path: string): Promise<boolean> {
  const handle = await open(path)
  try {
    for await (const piece of textOf(bytesOf(handle), path)) if (piece.trim()) return piece.trimStart().startsWith("[")
    return false
  } finally {
    await handle.close()
  }
}

async function* bytesOf(handle: FileHandle): AsyncGenerator<Uint8Array> {
  for (;;) {
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(2 ** 16), 0, 2 ** 16, null)
    if (bytesRead === 0) return
    yield buffer.subarray(0, bytesRead)
  }
}

async function rowsOfText(text: AsyncIterable<string>, { name, columns, notice }: Required<ReadOptions>) {
  const { first, whole } = await peek(text, HEAD_CHARACTERS)
  const head = first.join("")
  if (head.startsWith("version https://git-lfs.github.com/spec/")) {
    throw refusal(name, "this is a Git LFS pointer, not the file itself. Run `git lfs pull`")
  }
  if (/^<(!doctype html|html)\b/i.test(head.trimStart())) throw refusal(name, "this is a web page, not a file of rows")
  const extension = /\.(\w+)(\.gz)?$/i.exec(name)?.[1]?.toLowerCase() ?? ""
  if (isJson(head.trimStart(), extension)) return jsonRows(whole, name, notice)
  const [{ layoutOf }, { tableRows }] = await Promise.all([import("./table-layout.ts"), import("./table.ts")])
  const layout = layoutOf(head, columns, /^(tsv|tab)$/.test(extension) ? "\t" : ",")
  if (layout.hasTitle)
    notice(`${name}:${layout.line}: this line is read as the header, and what is above it is left out.`)
  return tableRows(whole, name, layout, notice)
}

/** What is named as JSON and is broken gets JSON's message, unless it is plainly a table. */
function isJson(head: string, extension: string): boolean {
  if (/^(\{\s*["'}]|\[\s*[[{\]])/.test(head)) return true
  if (/^(csv|tsv|tab)$/.test(extension)) return false
  if (/^[[{]/.test(head) || /\n\{ *"/.test(head)) return true
  return /json|^parquet$/.test(extension) && (/\n\s*[[{]/.test(head) || !/[,;\t|]/.test(head))
}
