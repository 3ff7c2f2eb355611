import { join } from "node:path"
import { expect, it } from "vitest"
import { needs } from "../support/machine.ts"
import { toolbox } from "../support/tools.ts"
import { verlTool } from "../support/verltool.ts"
import { counting, DIFFERENT, folderWithDatabase, SAME, step } from "../tasks/tools/sql-cases.ts"

async function both(options = {}, before = "") {
  const folder = folderWithDatabase()
  const theirs = await verlTool("sql", { env: { SQL_CACHE_DIR: join(folder, "dbs") }, before })
  const ours = await (await toolbox({ db: { builtin: "sql", databases: "dbs", ...options } }, { folder }))()
  const extra = { db_id: "a.db" }
  return (action, given = extra) => Promise.all([ours.act(action, given), theirs.act("id", action, given)])
}

it("equals VerlTool's sql, but for the listed differences", async (context) => {
  needs(context, "verltool")
  const act = await both()
  for (const [sql, text] of SAME)
    expect(await act(`<sql>${sql}</sql>`), sql).toEqual([step(sql, text), step(sql, text)])
  const others = [
    ...["pragma table_info(t)", "select * from sqlite_master", "-- nothing", "begin", "commit", "select ?", "select '"],
    ...[
      "explain query plan select * from t",
      "<solution>select 2</solution>",
      "select json('{')",
      "pragma foreign_keys=1",
    ],
    ...[1790, 1799, 1800, 1801, 4499, 4500, 4501].flatMap((rows) =>
      ["n", "''", "'a'", "n / 7.0"].map((column) => `${counting(rows)} select ${column} from c`),
    ),
    `${counting()} select count(*) from c`,
  ].map((sql) => `<think>So</think><sql>${sql}</sql>`)
  for (const action of [
    ...others,
    "<solution>select 1</solution>",
    "<sql>select 1</sql><sql>",
    "<SQL>select 1</SQL>",
  ]) {
    const [ours, theirs] = await act(action, { db_id: "a.db", turns_left: 2 })
    expect(ours, action).toEqual(theirs)
  }
  for (const [sql, text] of DIFFERENT) {
    const [ours, theirs] = await act(`<sql>${sql}</sql>`)
    expect(ours).toEqual(step(sql, text))
    expect(theirs, sql).not.toEqual(ours)
  }
})

/** A table of literals, whose columns each draw on a few kinds of value. */
function randomQuery(random) {
  const below = (most) => Math.floor(random() * most)
  const pick = (some) => some[below(some.length)]
  const sign = () => pick(["", "", "-"])
  const kinds = [
    () => "null",
    () => `${sign()}${below(10 ** below(12))}`,
    () => pick(["9223372036854775807", "-9223372036854775808", "9007199254740993", "0"]),
    () => `${sign()}${(random() * 10 ** below(13)).toFixed(1 + below(8))}`,
    () => `${sign()}${random().toFixed(3)}e${below(60) - 30}`,
    () => `${sign()}${pick(["0.0", "1e999", "1e6", "1e-6", "0.0078125", "0.9999995", "1e300", "5.0", "1000000.5"])}`,
    () => `'${Array.from({ length: below(pick([3, 9, 70])) }, () => pick([...'ab 1.é中😀\n\t\r\\"\u0301'])).join("")}'`,
    () => pick(["'nan'", "'None'", "'1.50'", "x''", "x'0a27ff'", "char(97, 0)"]),
  ]
  const columns = Array.from({ length: 1 + below(pick([3, 13])) }, () =>
    Array.from({ length: 1 + below(3) }, () => pick(kinds)),
  )
  const row = () => `(${columns.map((some) => pick(some)()).join(", ")})`
  return `values ${Array.from({ length: 1 + below(pick([2, 5, 5, 150])) }, row).join(", ")}`
}

it.for([3, 2])("lays random tables out as pandas %i does", async (pandas, context) => {
  needs(context, "verltool")
  const before = pandas === 2 ? "import pandas; pandas.set_option('future.infer_string', False)" : ""
  const act = await both({ pandas }, before)
  let seed = pandas
  function random() {
    seed = (seed * 48_271) % 2_147_483_647
    return seed / 2_147_483_647
  }
  for (let round = 0; round < 1500; round++) {
    const [ours, theirs] = await act(`<sql>${randomQuery(random)}</sql>`)
    expect(ours.observation.obs).not.toContain("Error executing")
    expect(ours).toEqual(theirs)
  }
})

it("makes a fault of a missing database, of which VerlTool tells the model", async (context) => {
  needs(context, "verltool")
  const [action, extra] = ["<sql>select 1</sql>", { db_path: join(folderWithDatabase(), "no.db") }]
  const [theirs, ours] = [await verlTool("sql"), await (await toolbox({ db: { builtin: "sql" } }))()]
  const text = `The database file ${extra.db_path} does not exist.`
  expect(await theirs.act("id", action, extra)).toEqual(step("select 1", text))
  await expect(ours.act(action, extra)).rejects.toMatchObject({ _tag: "Fault", message: text })
})
