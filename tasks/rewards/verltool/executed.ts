/** The managers that run the answer: a query, or a program. */
import * as z from "zod"
import { spelt } from "../../../core/task/terms/conduct.ts"
import { sqlIn } from "../../tools/sql/actions.ts"
import { databaseNamed, defaultDatabases } from "../../tools/sql/databases.ts"
import { lastTagged } from "../extract.ts"
import { sql } from "../sql/sql.ts"
import { tests } from "../tests/tests.ts"
import { penalties, penaltyFields } from "./penalties.ts"
import { rowScorer, type Scorer, Switch, said, termIf, using, wrongAnswer } from "./row-scorer.ts"

const Path = z.string().min(1)

export const sqlcoder = rowScorer(
  "sqlcoder",
  { database: Path.optional(), databases: Path.default(defaultDatabases) },
  (options, { extra, truth, equals }, seconds = 15) => {
    const database = databaseNamed(options, extra)
    if (!database) throw new Error("it has no extra_info.db_path or db_id. Mend the row, or give `database`.")
    const asked = { type: "sql", database, equals: equals ?? extra.gt_sql ?? truth, order: "ignore", seconds }
    const inner = using(sql, asked, "extra_info.gt_sql")
    return {
      ...inner,
      check: (folder) => (inner.check?.(folder) ?? []).map(({ message }) => ({ path: [], message })),
      judge: (work) => inner.judge({ ...work, answer: lastTagged(said(work), "solution") ?? sqlIn(said(work)) ?? "" }),
      terms(work, { score }) {
        const actions = work.turns.filter(({ results }) => results.length > 0).map(spelt)
        const thinks = actions.every((text) => text.startsWith("<think>") && text.includes("</think>"))
        const isFlawed = !thinks || lastTagged(said(work), "solution") === undefined
        const reason = thinks ? "there is no <solution>" : "an action does not begin with a closed thought"
        return [termIf(isFlawed, "format_penalty", -1 - score, reason)]
      },
    }
  },
)

export function byTests(suite: unknown, partial: boolean, seconds: number | undefined, source?: string): Scorer {
  const inner = using(tests, { type: "tests", tests: suite, partial, seconds }, source)
  return { ...inner, judge: (work) => inner.judge({ ...work, answer: said(work) }) }
}

export const acecoder = rowScorer(
  "acecoder",
  { binary: Switch.default(true), ...penaltyFields },
  (options, { extra, equals }, seconds) => {
    const suite = equals ?? (extra.inputs_outputs || extra.test_cases || undefined)
    return {
      ...byTests(suite, !options.binary, seconds, "extra_info.inputs_outputs or test_cases"),
      terms: (work, judgement) => [
        ...(options.binary ? [wrongAnswer(judgement)] : []),
        ...penalties(options, work, -1),
      ],
    }
  },
)
