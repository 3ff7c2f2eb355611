/** A task file's rows: read from JSON Lines, and split into training and held-out. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { BadInput, describe } from "../errors.ts"
import { deriveSeed } from "../random.ts"
import type { Row } from "./functions.ts"

export interface SourcedRow {
  readonly row: Row
  /** Where to look when the row is wrong, such as `rows.jsonl:18`. */
  readonly source?: string
}

export const parseRows = Effect.fnUntraced(function* (text: string, file: string) {
  const rows: Array<SourcedRow> = []
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    if (line.trim() === "") continue
    const source = `${file}:${index + 1}`
    const refuse = (why: string) => new BadInput({ message: `${source}: each line must be one JSON object: ${why}` })
    const row: unknown = yield* Effect.try({
      try: () => JSON.parse(line.trim(), keepLargeIntegers),
      catch: (error) => refuse(describe(error)),
    })
    if (!Predicate.isObject(row)) return yield* refuse(`found ${line.slice(0, 40)}`)
    rows.push({ row, source })
  }
  if (rows.length === 0) return yield* new BadInput({ message: `${file}: has no rows.` })
  return rows
})

/** Whether JSON's `source` is an integer that a float cannot hold. */
export const isRounded = (value: unknown, source = ""): boolean =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)

/** Such an integer is kept as text: it may well be the answer. */
const keepLargeIntegers = (_: string, value: unknown, context?: { readonly source?: string }): unknown =>
  isRounded(value, context?.source) ? context?.source : value

/**
 * Which rows to hold out. It depends on their content alone, so that every seed and every order of the
 * file has the same split, and copies of a row fall on the same side.
 */
export function holdOut(rows: ReadonlyArray<Row>, share: number): Array<boolean> {
  const ranks = rows.map((row) => deriveSeed(JSON.stringify(row)))
  const count = Math.max(1, Math.round(rows.length * share))
  const last = ranks.toSorted((a, b) => a - b)[count - 1] ?? -1
  return ranks.map((rank) => rank <= last)
}
