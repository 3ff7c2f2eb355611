import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { makeCommons } from "../../../core/tools/commons.ts"
import { spawn } from "../../../providers/host/spawn.ts"
import { platform } from "../../../runtimes/platform.ts"
import { queryRows } from "../../../tasks/tools/sql/query.ts"
import { descendantsOf, needs, onPlatform } from "../../support/machine.ts"
import { toolbox } from "../../support/tools.ts"
import { counting, DIFFERENT, failed, folderWithDatabase, SAME, step } from "./sql-cases.ts"

/** Gives a function that starts an episode on a row. */
async function databases(options, dataset) {
  const folder = folderWithDatabase()
  const servers = { db: { builtin: "sql", seconds: 60, ...options } }
  const episode = await toolbox(servers, { folder, dataset, sandbox: "process" })
  return async (row) => {
    const { call, act } = await episode(row)
    return { folder, act, call, ask: async (query, seconds) => (await call("sql", { query }, seconds)).text }
  }
}
const database = async (options = { database: "dbs/a.db" }) => (await databases(options))()

const workers = () =>
  descendantsOf(process.pid).filter(({ command }) => command.includes("tiltyard.tools.queries.worker"))

const ONE = "1\n1\n(1 row)"
/** A single step of SQLite's, which takes hours. */
const ONE_LONG_STEP = "select instr(printf('%.*c', 20000000, 'a'), printf('%.*c', 10000000, 'a') || 'b')"

it("answers text actions as VerlTool does, less its defects", async () => {
  const { act, folder } = await database({ databases: "dbs" })
  for (const [sql, text] of [...SAME, ...DIFFERENT])
    expect(await act(`<sql>no</sql><sql> ${sql}\n</sql>`, { db_id: "a.db" }), sql).toEqual(step(sql, text))
  const extra = { db_path: join(folder, "dbs/a.db"), db_id: "no", turns_left: 3 }
  expect(await act("<sql>select 1</sql>", extra)).toEqual(step("select 1", " 0\n 1", 3))
  for (const action of ["<solution>select 1</solution>", "<sql>select 1</sql><sql>"])
    expect((await act(action)).valid).toBe(false)
})

it("shows column names and exact values to a call", async () => {
  const { ask, call, act } = await database({ database: "dbs/a.db", rows: 9000, pandas: 2 })
  expect(await ask("select name, score / 3 as third, age from t")).toBe(
    "name  third   age\n Ann    0.5    30\n  Bé  7.375  NULL\nNULL   NULL     7\n(3 rows)",
  )
  expect(await ask("select id from t where 0")).toBe("id\n(0 rows)")
  expect(await ask("pragma table_info(t)")).toMatch(/score +REAL/)
  expect(await ask(`${counting(5000)} select n from c`)).toMatch(/\n50\n\(the first 50 of 5000 rows\)$/)
  expect(await ask(`${counting()} select n from c`)).toMatch(/\n50\n\(the first 50 of over 9000 rows\)$/)
  expect(await call("sql", { query: "no\0" })).toMatchObject({ isError: true })
  expect((await act("<sql>select name from t</sql>")).observation.obs).toContain("  Bé\nNone\n")
})

it("lets no query write a file, or leave anything for the next", async () => {
  const { ask, folder } = await database()
  const files = () => [readdirSync(folder, { recursive: true }), readFileSync(join(folder, "dbs/a.db"))]
  const before = files()
  const [other, dbs] = [`'${folder}/other.db'`, `'${folder}/dbs'`]
  const writes = [`attach ${other} as o`, `vacuum into ${other}`, "drop table t", "pragma journal_mode = wal"]
  for (const query of [...writes, `pragma temp_store_directory = ${dbs}`, "pragma hard_heap_limit = 1"]) {
    await ask("commit")
    expect(await ask(query), query).toMatch(/^Error executing SQL/)
  }
  expect(await ask("select 1")).toBe(ONE)
  expect(files()).toEqual(before)
})

it("stops a query at its limits, and answers others meanwhile", async () => {
  const options = { database: "dbs/a.db", seconds: "{{seconds}}", memory: "200M" }
  const episode = await databases(options, [{ seconds: 1 }, { seconds: 60 }])
  const [hasty, { ask }] = [await episode(0), await episode(1)]
  const endless = `${counting()} select count(*) from c`
  const slow = hasty.act(`<sql>${endless}</sql>`)
  expect(await ask("select 1")).toBe(ONE)
  expect(await hasty.ask(ONE_LONG_STEP)).toBe(failed("it took more than 1 seconds"))
  expect(await slow).toEqual(step(endless, `SQL Timeout:\n${endless}`))
  expect(await ask("select length(hex(zeroblob(300000000)))")).toBe(failed("out of memory"))
  const wide = await ask("select printf('%.*c', 3000000, 'a') as a")
  expect([wide.length < 1_100_000, wide.slice(-31)]).toEqual([true, "\n[the rest is left out]\n(1 row)"])

  const many = await Promise.all(Array.from({ length: 100 }, (_, n) => ask(`select ${n} as number`)))
  expect(many).toEqual(many.map((_, n) => `number\n${String(n).padStart(6)}\n(1 row)`))
  const before = workers().length
  expect(before).toBeLessThanOrEqual(16)
  expect(await ask(ONE_LONG_STEP, 0.2)).toBe("The call ran out of time.")
  expect(workers()).toHaveLength(before - 1)
  expect(await ask("select 1")).toBe(ONE)
})

it("makes a database that is missing or unreadable a fault, or bad input", async () => {
  await expect(database({ database: "no.db" })).rejects.toThrow(/mcpServers\.db\.database: there is no file/)
  const { act } = await database({ databases: "dbs" })
  const ask = (extra) => act("<sql>select 1</sql>", extra)
  await expect(ask({ db_id: "no.db" })).rejects.toMatchObject({
    _tag: "Fault",
    message: expect.stringMatching(/no\.db does not exist/),
  })
  await expect(ask({ db_id: "junk" })).rejects.toThrow(/junk cannot be read: file is not a database/)
  await expect(ask({ db_id: "../dbs/a.db" })).rejects.toThrow(/has no database/)
  await expect((await database({ database: "dbs/a.db", python: "false" })).ask("select 1")).rejects.toThrow(
    /false exited with code 1/,
  )
})

it("hides the database from a sandbox that is shown its folder", async (context) => {
  needs(context, "bubblewrap")
  const folder = folderWithDatabase()
  const tools = { db: { builtin: "sql", database: "dbs/a.db" }, sh: { builtin: "bash_terminal", seconds: 60 } }
  const { call } = await (await toolbox(tools, { folder, confines: { mounts: ["dbs"] } }))()
  const command = `cd ${folder}/dbs; head -c 4 junk; head -c 6 a.db 2>/dev/null; true`
  expect((await call("bash_terminal", { command })).text).toBe("This")
})

it("gives a query's rows exactly", async () => {
  const database = join(folderWithDatabase(), "dbs/a.db")
  const limits = { database, python: "python3", memory: 2 ** 30, seconds: 60, rows: 2 }
  const queries = [
    "select null a, 1 b, 0.1 c, -9007199254740993 d, 'é' e, x'00ff' f, -1e999 g",
    "select id from t",
    "no",
  ]
  const outcomes = await onPlatform(
    Effect.flatMap(
      makeCommons((argv) => Effect.provide(spawn(argv), platform)),
      (commons) => Effect.forEach(queries, (sql) => queryRows(commons, { ...limits, sql })),
    ),
  )
  const row = [null, 1, 0.1, -9007199254740993n, "é", Uint8Array.of(0, 255), Number.NEGATIVE_INFINITY]
  expect(outcomes).toEqual([
    { status: "done", columns: [..."abcdefg"], rows: [row], complete: true },
    { status: "done", columns: ["id"], rows: [[1], [2]], complete: false },
    { status: "failed", error: 'near "no": syntax error' },
  ])
})
