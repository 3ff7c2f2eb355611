/** AgentWorldModel: a row of gen_tasks.jsonl, joined on `scenario` with the files beside it. */
import { existsSync } from "node:fs"
import { mkdtemp, rename, rm, writeFile } from "node:fs/promises"
import { dirname, join } from "node:path"
import * as z from "zod"
import { describe } from "../../../core/errors.ts"
import { makeFolder } from "../../../providers/host/folders.ts"
import { cacheFolder, digestOf } from "../../../providers/host/installs.ts"
import { type RowFormat, type RowsFile, readAs } from "../../rows/row-format.ts"
import { moduleSource } from "../../workers/programs.ts"

const Scenario = z.object({
  scenario: z.string().transform((name) => (name.toLowerCase().match(/[a-z0-9]+/g) ?? []).join("_")),
})

/** These files were written by a model. What is no statement fails in AgentWorldModel, and is passed over. */
const Statements = z.array(z.string().catch("?")).catch([])

const Table = z.object({ ddl: z.string().catch("?"), indexes: Statements, examples: Statements })
const Schema = Scenario.extend({ db_schema: z.object({ tables: z.array(Table).default([]) }) })
const Sample = Scenario.extend({
  sample_data: z.object({ tables: z.array(z.object({ insert_statements: Statements })).default([]) }),
})
const App = Scenario.extend({ full_code: z.string() })
const Verifier = Scenario.extend({
  task_idx: z.int(),
  task: z.string(),
  verification: z.object({ code: z.string().nullish() }),
})
/** Only our sample has `solutions`. */
const Tasks = Scenario.extend({ tasks: z.array(z.string()), solutions: z.array(z.unknown()).default([]) })

const VERIFIERS = "gen_verifier.pure_code.jsonl"

async function* rowsOf<A>(file: RowsFile, name: string, schema: z.ZodType<A>): AsyncIterable<A> {
  let count = 0
  for await (const row of file.rowsBeside(name)) {
    count++
    try {
      yield readAs(schema, row)
    } catch (error) {
      throw new Error(`row ${count} of ${name}: ${describe(error)}`)
    }
  }
}

/** A scenario's work folder is written once, so that its tasks hold a path and not its code. */
async function inCache(files: Readonly<Record<string, string>>): Promise<string> {
  const folder = join(cacheFolder(), "apps", digestOf(files))
  if (existsSync(folder)) return folder
  makeFolder(dirname(folder))
  const draft = await mkdtemp(`${folder}-`)
  try {
    for (const [name, text] of Object.entries(files)) await writeFile(join(draft, name), text)
    await rename(draft, folder)
  } catch (error) {
    await rm(draft, { recursive: true, force: true })
    // Another run may have been first.
    if (!existsSync(folder)) throw error
  }
  return folder
}

async function verifiersOf(file: RowsFile) {
  const isBeside = (name: string) => file.beside(name).then(existsSync, () => false)
  const hasOnlyEvidence = existsSync(join(dirname(file.path), "gen_verifier.jsonl")) && !(await isBeside(VERIFIERS))
  if (hasOnlyEvidence) {
    throw new Error(`the sql mode of gen_verifier.jsonl, which needs an LLM judge, is not supported. Add ${VERIFIERS}.`)
  }
  const verifiers = new Map<string, z.output<typeof Verifier>>()
  for await (const row of rowsOf(file, VERIFIERS, Verifier)) {
    const key = `${row.scenario}/${row.task_idx}`
    if (!verifiers.has(key)) verifiers.set(key, row)
  }
  return verifiers
}

/** Where a scenario has two rows, AgentWorldModel takes the last app, and the first of anything else. */
async function appsOf(file: RowsFile) {
  const tables = new Map<string, Array<Array<string>>>()
  for await (const { scenario, db_schema } of rowsOf(file, "gen_db.jsonl", Schema)) {
    const statements = db_schema.tables.map(({ ddl, indexes, examples }) => [ddl, ...indexes, ...examples])
    if (!tables.has(scenario)) tables.set(scenario, statements)
  }
  const seeds = new Map<string, string>()
  for await (const { scenario, sample_data } of rowsOf(file, "gen_sample.jsonl", Sample)) {
    if (!tables.has(scenario) || seeds.has(scenario)) continue
    const inserts = sample_data.tables.flatMap(({ insert_statements }) => insert_statements)
    seeds.set(scenario, JSON.stringify({ tables: tables.get(scenario), inserts }))
  }
  const serve = moduleSource("tiltyard.tools.awm_app")
  const apps = new Map<string, string>()
  for await (const { scenario, full_code } of rowsOf(file, "gen_envs.jsonl", App)) {
    const seed = seeds.get(scenario)
    if (seed) apps.set(scenario, await inCache({ "app.py": full_code, "seed.json": seed, "awm_app.py": serve }))
  }
  const lacks = (scenario: string) => (!tables.has(scenario) ? "db" : !seeds.has(scenario) ? "sample" : "envs")
  return { apps, lacks }
}

export const appsRows: RowFormat = async (file) => {
  const verifiers = await verifiersOf(file)
  const { apps, lacks } = await appsOf(file)
  const warned = new Set<string>()
  return (row) => {
    const { scenario, tasks, solutions } = readAs(Tasks, row)
    const app = apps.get(scenario)
    if (!app) throw new Error(`gen_${lacks(scenario)}.jsonl has no scenario "${scenario}".`)
    return tasks.flatMap((task, index) => {
      const key = `${scenario}/${index}`
      const found = verifiers.get(key)
      if (found && found.task.trim() !== task.trim()) throw new Error(`${VERIFIERS} has another text for task ${key}.`)
      const verifier = found?.verification.code
      if (verifier?.trim()) return [{ scenario, task, app, verifier, solution: solutions[index] ?? null }]
      const message = `Task ${key} is left out: ${VERIFIERS} has no code for it.`
      if (!warned.has(key)) file.progress({ type: "notice", message })
      warned.add(key)
      return []
    })
  }
}
