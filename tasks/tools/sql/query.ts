/** Runs one query on an SQLite file, within limits, and gives its rows or their table. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { Bytes } from "../../../core/task/fields.ts"
import type { Commons } from "../../../core/tools/commons.ts"
import { Interpreter } from "../../workers/programs.ts"
import { askWorker, type Program, type Reply } from "./workers.ts"

export const programFields = {
  memory: Bytes.refine((bytes) => bytes >= 2 ** 26, "must be 64M or more.").default(2 ** 30),
  python: Interpreter,
}

interface Query extends Program {
  /** An absolute path. One that ends in `.sql` holds the statements that build the database. */
  readonly database: string
  readonly sql: string
  readonly seconds: number
  /** No more are read. */
  readonly rows: number
}

/** A `bigint` is an integer that a number would round. */
export type Value = null | number | bigint | string | Uint8Array

/** What the query itself brought about. A database that cannot be read is a fault. */
export type Outcome<A> =
  | ({ readonly status: "done" } & A)
  | { readonly status: "failed"; readonly error: string }
  | { readonly status: "timedOut" }

export interface Rows {
  readonly columns: ReadonlyArray<string>
  readonly rows: ReadonlyArray<ReadonlyArray<Value>>
  /** False if there were more rows than the limit, or than fit in 16 million characters of JSON. */
  readonly complete: boolean
}

const ask = Effect.fnUntraced(function* <A>(
  commons: Commons["Service"],
  { python, memory, ...query }: Query,
  form: { readonly characters: number; readonly table?: number | "named" },
  read: (reply: Reply) => A,
): Effect.fn.Return<Outcome<A>, Fault> {
  const reply = yield* askWorker(commons, { python, memory }, { ...query, ...form })
  if (reply.fault) return yield* environmentFault(`The database ${query.database} cannot be read: ${reply.fault}.`)
  if (reply.timeout) return { status: "timedOut" }
  return reply.error === undefined ? { status: "done", ...read(reply) } : { status: "failed", error: reply.error }
})

function decode(value: unknown): Value {
  if (!Predicate.isObject(value)) return value as Value
  if (typeof value.integer === "string") return BigInt(value.integer)
  if (typeof value.blob === "string") return new Uint8Array(Buffer.from(value.blob, "hex"))
  return Number(value.infinite) * Number.POSITIVE_INFINITY
}

export const queryRows = (commons: Commons["Service"], query: Query): Effect.Effect<Outcome<Rows>, Fault> =>
  ask(commons, query, { characters: 2 ** 24 }, ({ columns = [], rows = [], complete = false }) => ({
    columns,
    rows: rows.map((row) => row.map(decode)),
    complete,
  }))

/** `layout` is `named`, or the major version of pandas whose layout it is. */
export const queryTable = (commons: Commons["Service"], query: Query, layout: number | "named") =>
  ask(commons, query, { characters: 2 ** 20, table: layout }, ({ table = "" }) => ({ table }))
