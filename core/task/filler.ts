/** Fills rows into a task file. At load it checks each, and notes what their tasks will need. */
import * as Record from "effect/Record"
import * as z from "zod"
import { describe } from "../errors.ts"
import { type Problem, parseOptions, problemsOf } from "../problems.ts"
import { builtinsOf, problemsWithBuiltins } from "../tools/named.ts"
import { problemsWithActions } from "./actions.ts"
import { cellReader } from "./cells.ts"
import { inAnyCase, respelt } from "./columns.ts"
import { problemsWithEvaluators } from "./evaluators/checks.ts"
import type { Row } from "./functions.ts"
import type { SourcedRow } from "./rows.ts"
import { type Spec, specWith } from "./schema.ts"
import type { Origin, Place, Source } from "./task.ts"
import { fieldsIn, fill } from "./template.ts"

const NOWHERE: Place = { workdir: "/{{workdir}}", port: 1 }
/** Rows, from which on it pays. */
const COMPILE_AFTER = 1000
const OURS = ["workdir", "taskdir", "PORT"]

export class Problems extends Error {
  readonly problems: ReadonlyArray<Problem>

  constructor(problems: ReadonlyArray<Problem>) {
    super(problems.map(({ message }) => message).join("\n"))
    this.problems = problems
  }
}

interface Parsed<A> {
  readonly data: A
  /** Each `${VARIABLE}` that was read. */
  readonly variables: ReadonlyMap<string, string>
}

export interface Filled extends Pick<Parsed<Spec>, "variables"> {
  readonly spec: Spec
}

export type Filler = ReturnType<typeof makeFiller>

export function makeFiller(template: Row, origin: Origin, { variables = {}, evaluators = [], check }: Source) {
  const { folder } = origin
  const { solution } = template
  const Whole = specWith(evaluators)
  const named = fieldsIn(template)
  const fields = [...named.keys()].filter((name) => !OURS.includes(name))
  const columns = [...new Set([...fields, ...fields.map((field) => field.split(".", 1)[0] ?? field)])]

  // After the first row, only the keys that a row can change are checked again.
  const varies = (value: unknown) => [...fieldsIn(value).keys()].some((name) => !OURS.includes(name))
  const isVarying = (key: string) => varies(template[key]) || (key === "solution" && typeof solution === "function")
  const varying = Record.filter(template, (_, key) => isVarying(key))
  const fixed = Record.filter(template, (_, key) => !isVarying(key))
  let Varying = z.object(Object.fromEntries(Object.entries(Whole.shape).filter(([key]) => key in varying)))
  /** The first row's, before any evaluator was given the row, with the variables that every row reads. */
  let base: Parsed<Spec> | undefined
  /** Whether a row that shares `base` has passed its checks. */
  let isBaseSound = false
  let checked = 0

  const filledWith = (part: Row, row: Row, { workdir, port } = NOWHERE) =>
    fill(part, { PORT: port, ...row, workdir, taskdir: folder }, variables)

  function parse<A>(schema: z.ZodType<A>, part: Row, row: Row, place?: Place): Parsed<A> {
    const filled = filledWith(part, row, place)
    const value = typeof solution === "function" ? { ...Object(filled.value), solution: solve(row) } : filled.value
    if (filled.problems.length > 0) throw new Problems(filled.problems)
    const { data, error } = schema.safeParse(value, parseOptions)
    if (error) throw new Problems(problemsOf(error.issues))
    return { data, variables: filled.variables }
  }

  function solve(row: Row): unknown {
    try {
      return typeof solution === "function" && solution(inAnyCase(row))
    } catch (error) {
      throw new Problems([{ path: ["solution"], message: `solution: ${describe(error)}` }])
    }
  }

  const readsRows = ({ evaluators }: Spec) => evaluators.some(({ forRow }) => forRow)
  const bound = (spec: Spec, row: Row): Spec =>
    readsRows(spec) ? { ...spec, evaluators: spec.evaluators.map((each) => each.forRow?.(row, folder) ?? each) } : spec

  /** The keys that no row changes are parsed once, and all tasks share them. */
  function parseTask(row: Row): Parsed<Spec> {
    if (Object.hasOwn(row, "PORT")) return parse(Whole, template, row)
    if (!base) {
      const first = parse(Whole, template, row)
      base = { ...first, variables: filledWith(fixed, row).variables }
      return first
    }
    const { data, variables } = parse(Varying, varying, row)
    return { data: { ...base.data, ...data }, variables: new Map([...base.variables, ...variables]) }
  }

  /** `fresh` leaves out the servers and evaluators that are those of the first row. */
  function read(row: Row): { row: Row; spec: Spec; fresh: Spec } {
    const known = isBaseSound && base?.data
    const spec = bound(parseTask(row).data, row)
    const fresh: Spec = known
      ? {
          ...spec,
          ...(spec.mcpServers === known.mcpServers && { mcpServers: {} }),
          ...(spec.evaluators === known.evaluators && { evaluators: [] }),
        }
      : spec
    const problems = [
      ...problemsWithBuiltins(origin, fresh),
      ...problemsWithEvaluators(fresh.evaluators, folder),
      ...problemsWithActions(spec, template.limits),
      ...(check?.(spec) ?? []),
    ]
    if (problems.length > 0) throw new Problems(problems)
    return { row, spec, fresh }
  }

  const readCells = cellReader({ read, differs: (column) => named.get(column) === true })
  const namedAmong = new WeakMap<ReadonlySet<string>, ReadonlyArray<string>>()

  function columnsAmong(untyped: ReadonlySet<string>): ReadonlyArray<string> {
    const isAmong = (name: string) => untyped.values().some((each) => each.toLowerCase() === name.toLowerCase())
    const found = namedAmong.get(untyped) ?? columns.filter(isAmong)
    namedAmong.set(untyped, found)
    return found
  }

  const needs = {
    sharedServers: new Set<string>(),
    sandboxKeys: new Set<string>(),
    codeTools: new Set<string>(),
    unseen: new Set<string>(),
  }

  function note(spec: Spec): void {
    const { sharedServers, sandboxKeys, codeTools, unseen } = needs
    for (const [server, { shared }] of Object.entries(spec.mcpServers)) if (shared) sharedServers.add(server)
    for (const key of Object.keys(spec.sandbox ?? {})) sandboxKeys.add(key)
    for (const { server, name, builtin, options } of builtinsOf(origin, spec)) {
      const read = builtin.Options.parse(options)
      if (builtin.shares?.(read, folder)) sharedServers.add(server)
      if (builtin.runsCode) codeTools.add(name)
      for (const path of builtin.hidden?.(read) ?? []) unseen.add(path)
    }
    for (const { type, files, argv = [], hidden = [], runsCode } of spec.evaluators) {
      if (runsCode) codeTools.add(`the evaluator ${type}`)
      for (const path of hidden) unseen.add(path)
      if (typeof files === "string") unseen.add(files)
      for (const word of argv) if (word.startsWith(`${folder}/`)) unseen.add(word)
    }
  }

  return {
    columns,
    needs,
    /** Gives the row as its task is to hold it, or throws. */
    check({ row: written, untyped }: SourcedRow) {
      const spelt = respelt(written, fields)
      const { row, spec, fresh } = untyped ? readCells(spelt, columnsAmong(untyped)) : read(spelt)
      note(fresh)
      if (++checked === COMPILE_AFTER) Varying = z.compile(Varying)
      isBaseSound ||= !Object.hasOwn(row, "PORT")
      return { row, spec }
    },
    /** Without a `place`, it shares all that the row does not change. */
    fill(row: Row, place?: Place): Filled {
      const { data, variables } = place ? parse(Whole, template, row, place) : parseTask(row)
      return { spec: bound(data, row), variables }
    },
  }
}
