/** Digests of a task's evaluators, by which `regrade` knows that a verdict it cannot reach again still stands. */
import { createHash } from "node:crypto"
import * as Predicate from "effect/Predicate"
import { isLive } from "../../core/regrading/absence.ts"
import type { ScoredBy } from "../../core/run/record.ts"
import type { Evaluator } from "../../core/task/evaluators/evaluator.ts"
import type { Row } from "../../core/task/functions.ts"
import type { TaskSet } from "../../core/task/task.ts"
import { Computed, lookUp } from "../../core/task/template.ts"
import { sourceOf } from "../../tasks/named-functions.ts"
import { contentsOf, filesByRow, pathsIn, rowFieldsIn, sha } from "./evaluators-files.ts"

/** JSON in which a map's keys are in order, and a function is its file or else its text. */
const spelt = (value: unknown): string =>
  JSON.stringify([value], (_, part: unknown) => {
    if (typeof part === "bigint") return String(part)
    if (typeof part === "function") {
      const source = sourceOf.get(part)
      return source ? [source.name, source.files.map((file) => contentsOf(file))] : String(part).replace(/\s+/g, " ")
    }
    if (part instanceof Computed) return part.from
    if (part instanceof Uint8Array) return sha(part)
    return Predicate.isObject(part)
      ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)))
      : part
  })

interface Part {
  readonly value: unknown
  /** Those whose values in every row count too. */
  readonly fields?: ReadonlyArray<string>
  /** What else counts of a row. */
  readonly ofRow?: ((row: Row) => unknown) | undefined
}

function digestAll(tasks: TaskSet["tasks"], parts: ReadonlyArray<Part>) {
  const all = parts.map(({ value, fields = [], ofRow }) => ({
    hash: createHash("sha256").update(spelt(value)),
    fields,
    ofRow,
  }))
  const filled = all.filter(({ fields }) => fields.length > 0)
  for (const { row } of filled.length > 0 ? tasks : []) {
    for (const { hash, fields, ofRow } of filled)
      hash.update(spelt([ofRow?.(row), ...fields.map((name) => lookUp(row, name))]))
  }
  return all.map(({ hash }) => hash.digest("hex").slice(0, 16))
}

const holdsFunction = (entry: unknown) => [entry, ...Object.values(Object(entry))].some(Predicate.isFunction)

/** `rows` is the digest of all the rows. Where they give whole evaluators, only the first row's files are read. */
export function scoredByOf(
  { tasks, template }: TaskSet,
  rows: string,
  operators: ReadonlyArray<string> = [],
): ScoredBy {
  const [first] = tasks
  const folder = first?.origin.folder ?? "."
  const made = first?.spec().evaluators ?? []
  const filesOf = ({ files, argv }: Evaluator) => pathsIn(folder, files, argv).map((path) => contentsOf(path))

  function partOf(evaluator: Evaluator, entry: unknown) {
    const { name, type, weight } = evaluator
    const { name: _, weight: __, ...options }: Row = Predicate.isObject(entry) ? entry : { type, run: entry }
    const readsRows = evaluator.forRow !== undefined || holdsFunction(entry) || Object(entry).type !== type
    // One that is always run again needs no proof, which would take a pass over the rows.
    const proof = isLive(evaluator, entry) && { fields: rowFieldsIn(options), ofRow: filesByRow(folder, options) }
    const label = { name: name ?? type, ...(weight !== undefined && { weight }) }
    return { label, value: [options, filesOf(evaluator), readsRows && rows], ...proof }
  }

  const { evaluators: entries, actions, files, mcpServers, services, hooks, tools, sandbox } = template
  const whole = () => ({
    label: {},
    value: [entries, made.map(filesOf), operators.map((file) => contentsOf(file)), rows],
  })
  const parts = Array.isArray(entries) ? made.map((each, at) => partOf(each, entries[at])) : [whole()]
  // A `Computed` does not say which fields it reads.
  const environment = [files, mcpServers, services, hooks, tools, sandbox].filter((each) => !(each instanceof Computed))
  const [setting = "", terms = "", ...digests] = digestAll(tasks, [
    { value: actions, fields: rowFieldsIn(environment) },
    { value: [template.terms, template.heldOutTerms, template.stepRewardWeight] },
    ...parts,
  ])
  return { evaluators: parts.map(({ label }, at) => ({ ...label, digest: digests[at] ?? "" })), setting, terms }
}
