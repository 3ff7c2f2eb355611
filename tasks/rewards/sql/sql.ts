/** `sql`: passes when the answer, run on a database, gives the result that one of the reference queries gives. */
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as z from "zod"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { Fault } from "../../../core/errors.ts"
import { closedObject } from "../../../core/problems.ts"
import { commonFields, type Evaluator } from "../../../core/task/evaluators/evaluator.ts"
import { Seconds } from "../../../core/task/fields.ts"
import { inSpidersYear, mended } from "../../tools/sql/actions.ts"
import { missingDatabase } from "../../tools/sql/databases.ts"
import { type Outcome, programFields, queryRows, type Rows } from "../../tools/sql/query.ts"
import { Extract, extractFrom, nothingIn } from "../extract.ts"
import { References } from "../match.ts"
import { asEvaluatorFault } from "../verdicts.ts"
import { breakingTies, isOrdered } from "./clauses.ts"
import { sameResult, tiesBetween } from "./results.ts"

const MOST_ROWS = 1_000_000

type Run = (sql: string, rows: number) => Effect.Effect<Outcome<Rows>, Fault>

/** As the tool reads an action, so that what worked there works here. */
const asRun = (text: string): string => inSpidersYear(mended(text))

const shapeOf = ({ rows, columns }: Rows): string => `${rows.length} × ${columns.length}`

/** The result, or else what kept the query from giving one. */
function resultOf(outcome: Outcome<Rows>): Rows | string {
  if (outcome.status !== "done") return outcome.status === "failed" ? `failed: ${outcome.error}` : "ran out of time"
  if (outcome.columns.length === 0) return "selects nothing"
  return outcome.complete ? outcome : "gives too large a result"
}

/** Where its ties cannot be found, each row has a place of its own. */
const placesIn = Effect.fnUntraced(function* (run: Run, sql: string, { columns, rows }: Rows) {
  const [up, down] = yield* Effect.forEach(
    ["ASC", "DESC"] as const,
    Effect.fnUntraced(function* (direction) {
      const broken = isOrdered(sql) && breakingTies(sql, columns.length, direction)
      const result = broken ? resultOf(yield* run(broken, rows.length)) : ""
      return typeof result !== "string" && result.rows.length === rows.length ? result.rows : undefined
    }),
  )
  return up && down ? tiesBetween(up, down) : Int32Array.from(rows.keys())
}, offTheClock)

export const sql = closedObject({
  type: z.literal("sql"),
  ...commonFields,
  seconds: Seconds.default(30),
  database: z.string().min(1),
  equals: References.refine((all) => all.every((text) => text.trim()), "holds an empty query."),
  extract: Extract.default("whole"),
  order: z.enum(["auto", "ignore", "keep"]).default("auto"),
  /** What to train on where the result is right and has no rows, as `SELECT 1 WHERE 0` has none. */
  emptyReward: z.number().default(1),
  ...programFields,
}).transform(
  ({ database, equals, extract, order, emptyReward, memory, python, ...common }): Evaluator => ({
    ...common,
    references: equals,
    hidden: [database],
    check: (folder) => missingDatabase(database, folder),
    judge: Effect.fnUntraced(function* ({ lease, answer }) {
      const path = resolve(lease.task.origin.folder, database)
      const run: Run = (sql, rows) =>
        queryRows(lease.commons, { database: path, sql, rows, seconds: common.seconds, memory, python })

      // First and always, so that whether there is a fault does not depend on the answer.
      const references = yield* Effect.forEach(
        equals.map(asRun),
        Effect.fnUntraced(function* (sql) {
          const result = resultOf(yield* offTheClock(run(sql, MOST_ROWS)))
          if (typeof result !== "string") return { sql, result }
          return yield* new Fault({ by: "evaluator", message: `A reference query ${result} (${sql.slice(0, 300)})` })
        }),
      )

      const query = extractFrom(answer, extract)
      if (!query) return nothingIn(extract)
      const most = Math.max(...references.map(({ result }) => result.rows.length))
      const given = resultOf(yield* run(asRun(query), most + 1))
      if (typeof given === "string") return { score: 0, reason: `the query ${given}` }

      const right = { score: 1, reason: "the result is right" }
      const alike = references.filter(({ result }) => sameResult(result, given))
      if (alike.length > 0 && given.rows.length === 0)
        return { score: 1, reason: "the result is right, and empty", reward: emptyReward }
      for (const { sql, result } of alike) {
        if (order === "ignore" || (order === "auto" && !isOrdered(sql))) return right
        if (sameResult(result, given, Int32Array.from(result.rows.keys()))) return right
        if (sameResult(result, given, yield* placesIn(run, sql, result))) return right
      }
      if (alike.length > 0) return { score: 0, reason: "the rows are right, and their order is not" }
      const shapes = [...new Set(references.map(({ result }) => shapeOf(result)))].join(" or ")
      return { score: 0, reason: `the result (${shapeOf(given)}) is not the reference's (${shapes})` }
    }, Effect.mapError(asEvaluatorFault)),
  }),
)
