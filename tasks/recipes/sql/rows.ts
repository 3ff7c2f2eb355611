/** Questions with reference queries: SkyRL-SQL's and VerlTool's rows, Spider, BIRD and sql-eval. */
import { dirname, resolve } from "node:path"
import * as z from "zod"
import { Text } from "../../../core/task/fields.ts"
import { statementsIn } from "../../rewards/sql/clauses.ts"
import { type RowFormat, readAs } from "../../rows/row-format.ts"
import { isFile } from "../../tools/sql/databases.ts"
import { findDatabase, schemaOf } from "./databases.ts"

const Maybe = Text.nullish()
const Truth = z.object({ ground_truth: Maybe }).nullish()

const Question = z.object({
  db_id: Maybe,
  db_name: Maybe,
  question: Maybe,
  evidence: Maybe,
  instructions: Maybe,
  query: Maybe,
  SQL: Maybe,
  alternatives: z.array(z.string()).nullish(),
  prompt: z.array(z.object({ role: z.string(), content: z.string() })).nullish(),
  reward_spec: Truth,
  reward_model: Truth,
  extra_info: z.object({ db_id: Maybe, db_path: Maybe, gt_sql: Maybe }).nullish(),
  data: Maybe,
  data_source: Maybe,
})

export const sqlRows: RowFormat = ({ path }) => {
  const schemas = new Map<string, string>()
  return (row) => {
    const { extra_info: extra, ...read } = readAs(Question, row)
    const gold =
      extra?.gt_sql || read.reward_spec?.ground_truth || read.reward_model?.ground_truth || read.SQL || read.query
    // sql-eval's CSV parts its alternatives with semicolons.
    const queries = [gold ?? "", ...(read.alternatives ?? [])].flatMap(statementsIn)
    if (queries.length === 0) throw new Error("it has no `query`, `SQL`, `extra_info.gt_sql` or `ground_truth`.")
    const id = read.db_id || read.db_name || extra?.db_id
    if (!id) throw new Error("it has no `db_id` or `db_name`.")
    const data_source = read.data_source || read.data
    const database =
      extra?.db_path && isFile(extra.db_path)
        ? resolve(extra.db_path)
        : findDatabase(id, read.data || data_source || "", dirname(path))

    // SkyRL-SQL's own message has the schema, with examples of values.
    let question = read.prompt?.findLast(({ role }) => role === "user")?.content
    if (!question) {
      if (!read.question?.trim()) throw new Error("it has no `question` or `prompt`.")
      const schema = schemas.get(database) ?? schemaOf(database)
      schemas.set(database, schema)
      question = [schema, read.evidence || read.instructions, read.question].filter(Boolean).join("\n\n")
    }
    return [{ question, database, queries, ...(data_source && { data_source }) }]
  }
}
