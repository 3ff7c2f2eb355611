/** `sql`: queries on an SQLite file, which none of them can change. */
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as z from "zod"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { closedObject } from "../../../core/problems.ts"
import { Count, Seconds } from "../../../core/task/fields.ts"
import type { Extra, Step } from "../../../core/tools/actions.ts"
import { type Builtin, declareTool, type Session } from "../../../core/tools/builtin.ts"
import { inSpidersYear, mended, NO_QUERY, sqlIn, wrap } from "./actions.ts"
import { databaseNamed, defaultDatabases, isFile, missingDatabase } from "./databases.ts"
import { programFields, queryTable } from "./query.ts"

const Options = closedObject({
  database: z.string().min(1).optional(),
  databases: z.string().default(defaultDatabases),
  seconds: Seconds.default(5),
  rows: Count.default(100_000),
  pandas: z.literal([2, 3]).default(3),
  ...programFields,
})

type Options = z.output<typeof Options>

const declared = declareTool(
  {
    name: "sql",
    description:
      "Runs one SQLite statement on a read-only database, and shows its rows. sqlite_master lists the tables.",
    repeatable: true,
  },
  z.object({ query: z.string() }),
)

function databaseFor(options: Options, extra: Extra, folder: string): Effect.Effect<string, Fault> {
  const named = databaseNamed(options, extra)
  if (!named) {
    return environmentFault(
      "The sql tool has no database. Give it `database`, or the extra field `db_path` or `db_id`.",
    )
  }
  const path = resolve(folder, named)
  return isFile(path) ? Effect.succeed(path) : environmentFault(`The database file ${path} does not exist.`)
}

export const sql: Builtin<Options> = {
  Options,
  stateless: true,
  check: ({ database }, folder) => missingDatabase(database, folder),
  hidden: ({ database, databases }) => [database ?? databases],
  open(options, { commons, folder }) {
    const { seconds, rows, memory, python } = options
    const run = (sql: string, extra: Extra, layout: number | "named") =>
      Effect.flatMap(databaseFor(options, extra, folder), (database) =>
        queryTable(commons, { database, sql, seconds, rows, memory, python }, layout),
      )

    const session: Session = {
      tools: [
        declared(({ query }) =>
          Effect.map(run(query, {}, "named"), (outcome) => {
            if (outcome.status === "done") return { text: outcome.table }
            const why = outcome.status === "failed" ? outcome.error : `it took more than ${seconds} seconds`
            return { text: `Error executing SQL: ${why}`, isError: true }
          }),
        ),
      ],
      act: Effect.fnUntraced(function* (action, extra): Effect.fn.Return<Step, Fault> {
        const parsed = sqlIn(action) ?? ""
        const query = mended(parsed)
        let text = NO_QUERY
        if (query !== "") {
          const outcome = yield* run(inSpidersYear(query), extra, options.pandas)
          if (outcome.status === "done") text = outcome.table
          else text = outcome.status === "failed" ? `Error executing SQL: ${outcome.error}` : `SQL Timeout:\n${query}`
        }
        return { observation: { obs: wrap(text, extra.turns_left), parsed_sql: parsed }, done: false, valid: true }
      }),
    }
    return Effect.succeed({
      syntax: {
        usage:
          "You can execute SQL queries using <sql>...</sql> tags for intermediate verification or <solution>...</solution> tags for final answers.",
        stops: ["</sql>"],
        accepts: (action) => Effect.sync(() => sqlIn(action) !== undefined),
      },
      start: () => Effect.succeed(session),
    })
  },
}
