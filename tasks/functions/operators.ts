/** The files of `--operators`: operators, chain functions, prepares and cleanups, by the names that tasks call them. */

import { resolve } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as z from "zod"
import { Threw, withLease } from "../../core/environment/task-context.ts"
import { BadInput, Fault } from "../../core/errors.ts"
import { explain, parseOptions, problemsOf } from "../../core/problems.ts"
import { callEvaluator } from "../../core/task/evaluators/function.ts"
import { functionOf } from "../../core/task/fields.ts"
import type { EvaluatorContext, TaskContext } from "../../core/task/functions.ts"
import { ownCopy } from "../../core/task/own-copy.ts"
import { mapText } from "../../core/task/secrets.ts"
import { importModule, isModule } from "../module.ts"
import type { Vocabulary } from "../rewards/chain/chain.ts"
import type { Operator, Reference } from "../rewards/chain/operators.ts"
import { type ChainFunction, type Leaf, leavesOf, mapLeaves, type Tree } from "../rewards/chain/steps.ts"
import { dumps, loads, withPlainNumbers } from "../rewards/chain/values.ts"
import type { Args } from "../tools/files/tool-file.ts"
import { loadPython, PythonOptions } from "./python-file.ts"

/** Gives the names of the variables that this episode's functions have set. */
type Chore = (args: Args, context: TaskContext) => Promise<ReadonlyArray<string>>

export interface Supplied extends Vocabulary {
  readonly prepares: Readonly<Record<string, Chore>>
  /** By `server.name`. */
  readonly cleanups: Readonly<Record<string, Chore>>
  readonly files: ReadonlyArray<string>
}

/** Those of the run's settings. */
export const Operators = Context.Reference<Supplied>("tiltyard/Operators", {
  defaultValue: () => ({ operators: {}, functions: {}, prepares: {}, cleanups: {}, files: [] }),
})

/** A run warns of a reason that starts so. */
const threw = ({ message }: Threw) => new Threw({ message: `threw: ${message}` })

const operatorOf =
  (name: string, run: (leaf: Leaf, reference: Reference, context: EvaluatorContext) => unknown): Operator =>
  (reference) => ({
    test: Effect.fnUntraced(function* (leaf, work) {
      const returned = yield* callEvaluator(work, (context) => run(leaf, structuredClone(reference), context)).pipe(
        Effect.catchTag("Threw", (error) => Effect.fail(threw(error))),
      )
      const [passed, reason] = Array.isArray(returned) && returned.length <= 2 ? returned : [returned]
      // Whatever is false may come from the answer, as in `x.name && …`, and so may the reason.
      if (!passed || passed === true)
        return { score: passed ? 1 : 0, reason: typeof reason === "string" ? reason : reason ? dumps(reason) : "" }
      const message = `The operator ${name} returned ${dumps(returned)}, not true, false or [passed, reason].`
      return yield* new Fault({ by: "evaluator", message })
    }),
  })

const functionFrom =
  (run: (tree: Tree, args: ReadonlyArray<string>, context: EvaluatorContext) => Promise<Tree>): ChainFunction =>
  (tree, args, work) =>
    callEvaluator(work, (context) => run(tree, args, context))

const tableOf = <F>() => z.record(z.string(), functionOf<F>()).default({})

const Tables = z.object({
  operators: tableOf<(given: unknown, reference: Reference, context: EvaluatorContext) => unknown>(),
  functions: tableOf<(given: unknown, ...args: ReadonlyArray<string>) => unknown>(),
  prepares: tableOf<(args: Args, context: TaskContext) => unknown>(),
  cleanups: tableOf<(args: Args, context: TaskContext) => unknown>(),
})

const inTypeScript = Effect.fnUntraced(function* (file: string) {
  const { data, error } = Tables.safeParse(yield* importModule(file), parseOptions)
  if (error) return yield* new BadInput({ message: explain(problemsOf(error.issues), () => file) })
  const chore =
    (run: (args: Args, context: TaskContext) => unknown): Chore =>
    async (args, context) => {
      await run(args, context)
      return []
    }
  return {
    operators: Record.map(data.operators, (run, name) =>
      operatorOf(name, ({ value }, given, context) => run(withPlainNumbers(value), ownCopy(given), context)),
    ),
    functions: Record.map(data.functions, (run) =>
      functionFrom(async (tree, args) => {
        const pending = new Map<Leaf, unknown>()
        for (const leaf of leavesOf(tree)) pending.set(leaf, await run(withPlainNumbers(leaf.value), ...ownCopy(args)))
        return mapLeaves(tree, (leaf) => ({ value: loads(JSON.stringify(pending.get(leaf) ?? null)) }))
      }),
    ),
    prepares: Record.map(data.prepares, chore),
    cleanups: Record.map(data.cleanups, chore),
  }
})

const Names = z.array(z.string()).transform((names) => Object.fromEntries(names.map((name) => [name, name])))
const Registered = z.object({ operators: Names, functions: Names, prepares: Names, cleanups: Names })

const Variables = z.record(z.string(), z.unknown()).default({})
const Kept = z.object({ env: Variables, environ: Variables, metadata: Variables })

/** What the functions of each episode have put in their context, by its lease's `over`. */
const keptFor = new WeakMap<object, z.output<typeof Kept>>()

const inPython = Effect.fnUntraced(function* (file: string) {
  const { first, call, redact } = yield* loadPython(resolve(file), "operators", PythonOptions.parse({}))
  const names = Registered.parse(first.about)
  async function apply(context: TaskContext, what: { kind: string; name: string; arguments: unknown; input?: string }) {
    // What a `prepare` hook kept is gone from a stored episode, as its state is.
    const { onMissed, spec, over } = await withLease(context, Effect.succeed)
    if (onMissed && spec.hooks.prepare) throw onMissed()
    const outcome = await call(context, { do: "apply", ...what, kept: keptFor.get(over) ?? Kept.parse({}) })
    const kept = Kept.parse(outcome.kept)
    keptFor.set(over, kept)
    return { value: outcome.value, set: Object.keys({ ...kept.env, ...kept.environ }) }
  }
  const chore =
    (kind: string) =>
    (name: string): Chore =>
    async (args, context) =>
      (await apply(context, { kind, name, arguments: args })).set
  return {
    operators: Record.map(names.operators, (name) =>
      operatorOf(name, async (leaf, { value, op_args }, context) => {
        const what = { kind: "operators", name, input: dumps(leaf), arguments: [value, op_args] }
        return mapText((await apply(context, what)).value, redact)
      }),
    ),
    functions: Record.map(names.functions, (name) =>
      functionFrom(async (tree, args, context) => {
        const { value } = await apply(context, { kind: "functions", name, input: dumps(tree), arguments: args })
        return loads(String(value)) as Tree
      }),
    ),
    prepares: Record.map(names.prepares, chore("prepares")),
    cleanups: Record.map(names.cleanups, chore("cleanups")),
  }
}, Effect.scoped)

/** A later file wins. */
export const loadOperators = Effect.fnUntraced(function* (files: ReadonlyArray<string> = []) {
  const all = { operators: {}, functions: {}, prepares: {}, cleanups: {} }
  for (const file of files) {
    const refuse = (why: string) => new BadInput({ message: `${file}: ${why}` })
    const isPython = file.endsWith(".py")
    if (!isPython && !isModule(file)) return yield* refuse("a file of operators ends in .py or .ts.")
    const tables = isPython ? yield* inPython(file) : yield* inTypeScript(file)
    if (Object.values(tables).every((table) => Object.keys(table).length === 0))
      return yield* refuse("it supplies no operator, chain function, prepare or cleanup.")
    for (const kind of Record.keys(all)) Object.assign(all[kind], tables[kind])
  }
  const supplied: Supplied = { ...all, files: files.map((file) => resolve(file)) }
  return supplied
})
