/** Where the public datasets keep the database of a `db_id`, and its schema. */
import { spawnSync } from "node:child_process"
import { join, resolve } from "node:path"
import * as z from "zod"
import { staysInside } from "../../../core/task/fields.ts"
import { isFile } from "../../tools/sql/databases.ts"
import { workerWords } from "../../tools/sql/workers.ts"

/** Beside the rows of Spider, BIRD and sql-eval. */
const BESIDE = ["database", "test_database", "dev_databases", "train_databases", "databases", "db", "."]

/** OmniSQL's and VerlTool's archives hold several datasets, whose ids overlap. By the start of a row's source. */
const BY_SOURCE = {
  synsql: ["SynSQL-2.5M/databases", "synsql"],
  spider_dk: ["Spider-DK/database"],
  spider_: ["spider/test_database", "spider/database"],
  spider: ["spider/database"],
  bird: ["bird/train/train_databases", "bird/dev_20240627/dev_databases"],
}

export function findDatabase(id: string, source: string, rowsFolder: string): string {
  if (!staysInside(id)) throw new Error(`"${id}" is not the name of a database.`)
  const root = resolve(process.env.SQL_DATABASES || rowsFolder)
  const own = Object.entries(BY_SOURCE).find(([name]) => source.startsWith(name))?.[1] ?? []
  const folders = [...own, ...own.map((folder) => join("databases", folder)), ...BESIDE]
  const found = [join(id, `${id}.sqlite`), `${id}.sqlite`, `${id}.sql`]
    .flatMap((name) => folders.map((folder) => join(root, folder, name)))
    .find(isFile)
  if (found) return found
  throw new Error(
    `there is no ${id}/${id}.sqlite or ${id}.sqlite in ${root}, or in its ${[...own, ...BESIDE.slice(0, -1)].join(", ")}. ` +
      "Set SQL_DATABASES to the folder that holds the databases.",
  )
}

const DEFINITIONS =
  "SELECT sql || ';' FROM sqlite_master WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'"

const Reply = z.object({ rows: z.array(z.tuple([z.string()])).optional(), fault: z.string().optional() })

/** Rows are shaped before there is a pool, and with no waiting, so it has a worker of its own. */
export function schemaOf(database: string): string {
  const request = { database, sql: DEFINITIONS, seconds: 60, rows: 100_000, characters: 2 ** 24 }
  const [python, ...words] = workerWords({ python: "python3", memory: 2 ** 30 })
  const { stdout, stderr, error } = spawnSync(python, words, {
    input: `${JSON.stringify(request)}\n`,
    encoding: "utf8",
    maxBuffer: 2 ** 25,
    timeout: 120_000,
  })
  if (error) throw new Error(`python3 is needed to read ${database}: ${error.message}`)
  const { rows, fault = stderr } = Reply.parse(JSON.parse(stdout.split("\n")[1] || "{}"))
  if (!rows?.length) throw new Error(`the database ${database} ${rows ? "has no tables" : `cannot be read: ${fault}`}.`)
  return rows.join("\n")
}
