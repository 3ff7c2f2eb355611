/** From a task file's contents to tasks. Every row is checked here, before any work starts. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { BadInput, describe } from "../errors.ts"
import { explain, type Locate, type Problem, parseOptions, problemsOf } from "../problems.ts"
import { notify } from "../progress.ts"
import type { Builtin } from "../tools/builtin.ts"
import { builtinsOf, problemsWithBuiltins } from "../tools/named.ts"
import { problemsWithActions } from "./actions.ts"
import type { Row } from "./functions.ts"
import { holdOut, type SourcedRow } from "./rows.ts"
import { Header, headerKeys, isBuiltin, Spec, serverFields } from "./schema.ts"
import { type Redact, redactor } from "./secrets.ts"
import { fill, type Variables } from "./template.ts"

export type Split = "train" | "heldOut"

export interface Task {
  readonly id: string
  readonly split: Split
  readonly row: Row
  readonly origin: Origin
  /** The task with its row filled in. `{{workdir}}` and `{{PORT}}` are known only once there is a sandbox. */
  spec(place?: Place): Spec
  readonly redact: Redact
}

export interface Place {
  readonly workdir: string
  readonly port: number
}

/** What the tasks of one file have in common. */
export interface Origin {
  /** The folder that the file's paths are relative to. */
  readonly folder: string
  /** Files that hold answers, those of every row's evaluators among them, which no server may see. */
  readonly hidden: ReadonlyArray<string>
  readonly usesWorkdir: boolean
  readonly usesPort: boolean
  readonly readBytes?: Source["readBytes"]
  readonly builtins?: Source["builtins"]
}

export interface TaskSet {
  readonly name: string
  readonly tasks: ReadonlyArray<Task>
  /** Servers that episodes have in common, which the promise of isolation leaves out. */
  readonly sharedServers: ReadonlyArray<string>
  /** The keys of `sandbox` that any of its tasks sets. */
  readonly sandboxKeys: ReadonlySet<string>
  /** The names of its built-in tools that run the model's code. */
  readonly codeTools: ReadonlyArray<string>
  /** The file's keys as they were written, with no row or variable filled in. */
  readonly template: Readonly<Record<string, unknown>>
}

/** Where a task file came from. One that is made in code needs none of it. */
export interface Source {
  readonly name?: string
  readonly folder?: string
  readonly hidden?: ReadonlyArray<string>
  /** Gives fewer paths that cover the same files. */
  condense?(paths: ReadonlyArray<string>): ReadonlyArray<string>
  readonly variables?: Variables
  readonly locate?: Locate
  readRows?(path: string): Effect.Effect<ReadonlyArray<SourcedRow>, BadInput>
  readonly readBytes?: ((path: string) => Promise<Uint8Array>) | undefined
  /** By name, and the tools of the user's own by the path that the task gives. */
  readonly builtins?: Readonly<Record<string, Builtin>> | undefined
  /** Checks that need the file system. */
  check?(spec: Spec): ReadonlyArray<Problem>
}

const NOWHERE: Place = { workdir: "/{{workdir}}", port: 1 }

export const makeTasks = Effect.fnUntraced(function* (file: unknown, source: Source = {}) {
  const { folder = ".", hidden = [], variables = {}, locate = () => source.name ?? "task" } = source
  const refuse = (problems: ReadonlyArray<Problem>, row?: SourcedRow) =>
    new BadInput({ message: explain(problems, locate) + (row?.source ? `\n(with the row at ${row.source})` : "") })
  if (!Predicate.isObject(file)) return yield* refuse([{ path: [], message: "a task file must be a map of keys." }])

  const parsed = Header.safeParse(file, parseOptions)
  if (!parsed.success) return yield* refuse(problemsOf(parsed.error.issues))
  const { name = source.name ?? "task", dataset, heldOut } = parsed.data
  const template = Object.fromEntries(Object.entries(file).filter(([key]) => !headerKeys.includes(key)))

  const read = Effect.fnUntraced(function* (key: "dataset" | "heldOut", entries: ReadonlyArray<string | Row>) {
    const parts = yield* Effect.forEach(entries, (entry, index) => {
      if (typeof entry !== "string") return Effect.succeed([{ row: entry, source: `${key}[${index}]` }])
      const { value, problems } = fill({ [key]: entry }, {}, variables)
      if (problems.length > 0 || !Predicate.isObject(value)) return Effect.fail(refuse(problems))
      const rows = source.readRows?.(String(value[key]))
      return (
        rows ?? Effect.fail(refuse([{ path: [key], message: `${key}: files cannot be read here; give the rows.` }]))
      )
    })
    return parts.flat()
  })
  const rows: Array<SourcedRow> = dataset ? yield* read("dataset", dataset) : [{ row: {} }]
  const apart = Array.isArray(heldOut) ? yield* read("heldOut", heldOut) : []
  const values = rows.map(({ row }) => row)
  const held = typeof heldOut === "number" ? holdOut(values, heldOut) : rows.map(() => false)

  function parse(row: Row, { workdir, port }: Place) {
    const { solution } = template
    const fromRow = typeof solution === "function"
    const filled = fill(template, { PORT: port, ...row, workdir, taskdir: folder }, variables)
    const value = fromRow ? { ...Object(filled.value), solution: solution(row) } : filled.value
    return { filled, result: Spec.safeParse(value, parseOptions) }
  }

  const uses = (field: string) => new RegExp(`\\{\\{\\s*${field}\\s*\\}\\}`).test(JSON.stringify(template))
  const unseen = new Set<string>()
  const { readBytes, builtins } = source
  const origin = { folder, hidden, usesWorkdir: uses("workdir"), usesPort: uses("PORT"), readBytes, builtins }
  const codeTools = new Set<string>()
  const sandboxKeys = new Set<string>()
  const tasks: Array<Task> = []
  const sharedServers = new Set<string>()
  for (const [index, sourced] of [...rows, ...apart].entries()) {
    const { row } = sourced
    const { filled, result } = yield* Effect.try({
      try: () => parse(row, NOWHERE),
      catch: (error) => refuse([{ path: ["solution"], message: `solution: ${describe(error)}` }], sourced),
    })
    if (filled.problems.length > 0) return yield* refuse(filled.problems, sourced)
    if (!result.success) return yield* refuse(problemsOf(result.error.issues), sourced)
    const problems = [
      ...problemsWithBuiltins(origin, result.data),
      ...problemsWithActions(result.data, template.limits),
      ...(source.check?.(result.data) ?? []),
    ]
    if (problems.length > 0) return yield* refuse(problems, sourced)
    for (const [server, { shared }] of Object.entries(result.data.mcpServers)) if (shared) sharedServers.add(server)
    for (const key of Object.keys(result.data.sandbox ?? {})) sandboxKeys.add(key)
    for (const { server, name, builtin, options } of builtinsOf(origin, result.data)) {
      const read = builtin.Options.parse(options)
      if (builtin.shares?.(read, folder)) sharedServers.add(server)
      if (builtin.runsCode) codeTools.add(name)
      for (const path of builtin.hidden?.(read) ?? []) unseen.add(path)
    }
    for (const { files, argv = [] } of result.data.evaluators) {
      if (typeof files === "string") unseen.add(files)
      for (const word of argv) if (word.startsWith(`${folder}/`)) unseen.add(word)
    }
    tasks.push({
      id: dataset || apart.length > 0 ? `${name}/${index}` : name,
      split: (held[index] ?? true) ? "heldOut" : "train",
      row,
      origin,
      redact: redactor(result.data, filled.variables),
      // Filled again on each use, so that a large dataset is held once.
      spec: (place = NOWHERE) => {
        const { result } = parse(row, place)
        if (result.success) return result.data
        throw result.error
      },
    })
  }
  origin.hidden = [...hidden, ...(source.condense?.([...unseen]) ?? unseen)]
  yield* Effect.forEach(foreignKeys(file.mcpServers), (problem) => notify(explain([problem], locate)))
  return {
    name,
    tasks,
    sharedServers: [...sharedServers],
    sandboxKeys,
    codeTools: [...codeTools],
    template,
  } satisfies TaskSet
})

/** Settings pasted from another MCP client bring keys of its own. */
function foreignKeys(servers: unknown): Array<Problem> {
  return Object.entries(Predicate.isObject(servers) ? servers : {}).flatMap(([name, server]) =>
    Object.keys(Predicate.isObject(server) && !isBuiltin(server) ? server : {})
      .filter((key) => !(key in serverFields))
      .map((key) => ({ path: ["mcpServers", name, key], message: `ignoring "${key}" of server "${name}".` })),
  )
}
