/** Applies a `rowFormat` to the rows of one file. */
import * as Predicate from "effect/Predicate"
import { BadInput, describe } from "../../core/errors.ts"
import type { ProgressEvent } from "../../core/progress.ts"
import { cellReader } from "../../core/task/cells.ts"
import { AmbiguousColumn, inAnyCase } from "../../core/task/columns.ts"
import type { Row } from "../../core/task/functions.ts"
import type { SourcedRow } from "../../core/task/rows.ts"
import type { DataFile } from "./hub.ts"
import { readRows } from "./read.ts"
import type { RowFormat, Shape } from "./row-format.ts"

export interface Listeners {
  /** Hears of each file of rows, by its absolute path. */
  hide(path: string): void
  progress(event: ProgressEvent): void
}

export const noticeTo = (progress: Listeners["progress"]) => (message: string) => progress({ type: "notice", message })

export async function shapeFor(file: DataFile, format: RowFormat, { hide, progress }: Listeners) {
  const failed = (place: string, error: unknown) =>
    error instanceof BadInput ? error : new BadInput({ message: `${place}: ${describe(error)}` })
  let shape: Shape
  try {
    shape = await format({
      path: await file.path(),
      beside: (name) => file.beside(name).path(),
      progress,
      async *rowsBeside(name) {
        const other = file.beside(name)
        const path = await other.path()
        hide(path)
        for await (const { row } of readRows(path, { name: other.name, notice: noticeTo(progress) })) yield row
      },
    })
    if (typeof shape !== "function") throw new Error("a rowFormat must give a function that takes a row.")
  } catch (error) {
    throw failed(file.name, error)
  }

  const read = (row: Row) => JSON.stringify(shapeInAnyCase(shape, row))
  const readCells = cellReader({ read, differs: (_, asText, asJson) => asText !== asJson })
  return ({ row, source = file.name, untyped }: SourcedRow): Array<SourcedRow> => {
    try {
      // Through JSON, so that what is checked is what is kept.
      const json = (untyped ? readCells(row, untyped) : read(row)) ?? "null"
      const rows: unknown = JSON.parse(json)
      // A split must not depend on where this machine keeps a database or an image.
      const original = json.includes('"/') && JSON.stringify(row)
      if (Array.isArray(rows) && rows.every(Predicate.isObject))
        return rows.map((each, at) => ({ row: each, source, ...(original && { splitBy: `${at}${original}` }) }))
      throw new Error("a rowFormat must give a list of rows for each row.")
    } catch (error) {
      throw failed(source, error)
    }
  }
}

/** Case may be what tells two layouts apart: BIRD's `SQL` is a query, and Spider's `sql` is a parse tree. */
function shapeInAnyCase(shape: Shape, row: Row): ReadonlyArray<Row> {
  let isRespelt = false
  try {
    return shape(
      inAnyCase(row, () => {
        isRespelt = true
      }),
    )
  } catch (error) {
    if (!isRespelt || error instanceof AmbiguousColumn) throw error
    try {
      return shape(row)
    } catch {
      throw error
    }
  }
}

/** A score on what is left of a dataset must not pass for one on all of it. */
export function countDropped(name: string, progress: Listeners["progress"]) {
  let all = 0
  let dropped = 0
  let first: string | undefined
  return {
    note({ source }: SourcedRow, shaped: Array<SourcedRow>): Array<SourcedRow> {
      all++
      if (shaped.length === 0 && dropped++ === 0) first = source
      return shaped
    },
    tell(): void {
      const share = `${dropped.toLocaleString("en")} of ${all.toLocaleString("en")} rows`
      if (dropped > 0) noticeTo(progress)(`${name}: the rowFormat leaves out ${share}, the first at ${first}.`)
    },
  }
}
