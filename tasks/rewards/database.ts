/**
 * `database`: judges the final state of an SQLite file in the work folder. Every check is first tried on the untouched
 * file, where a failure is a fault. So whatever fails afterwards is the agent's doing.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import * as z from "zod"
import { lastWords } from "../../core/environment/command.ts"
import { forEvaluators } from "../../core/environment/evaluators-lease.ts"
import type { Lease } from "../../core/environment/lease.ts"
import { withinTime } from "../../core/environment/stopwatch.ts"
import { Fault } from "../../core/errors.ts"
import { closedObject } from "../../core/problems.ts"
import { commonFields, type Evaluator } from "../../core/task/evaluators/evaluator.ts"
import { Bytes, staysInside, Text } from "../../core/task/fields.ts"
import { Interpreter, programWords } from "../workers/programs.ts"
import { isOrdered } from "./sql/clauses.ts"

const Cell = z.union([z.string(), z.number(), z.boolean(), z.null()], { error: "must be text, a number or null." })
const Code = z.string().regex(/\S/, "is empty.")

const Options = closedObject({
  type: z.literal("database"),
  ...commonFields,
  file: z.string().refine(staysInside, "must be a path inside the work folder."),
  query: Code.optional(),
  equals: z.array(z.array(Cell, { error: "must be a row: a list of values." }).min(1)).optional(),
  unchanged: z
    .union([z.literal("all"), z.array(z.string()).min(1)], { error: "must be all, or a list of tables." })
    .optional(),
  except: z.record(z.string(), Text).default({}),
  parameters: z.record(z.string(), Cell).default({}),
  verifier: Code.optional(),
  size: Bytes.default(256 * 2 ** 20),
  python: Interpreter,
}).superRefine(({ query, equals, unchanged, except, verifier }, context) => {
  const refuse = (message: string, key: string) => context.addIssue({ code: "custom", message, path: [key] })
  if (query && !equals) refuse("needs `equals`: the rows that it must give.", "query")
  if (equals && !query) refuse("needs a `query`.", "equals")
  if (Object.keys(except).length > 0 && !unchanged) refuse("needs `unchanged`.", "except")
  if (!query && !unchanged && !verifier) refuse("give this, `unchanged` or `verifier`: nothing is checked.", "query")
})

const FOUND_WRONG = "exited with code 3: "
const NOTHING = new Uint8Array()

/** Our side of `states.py`. Gives what it printed, or else what it found wrong. */
const examine = Effect.fnUntraced(function* (lease: Lease, python: string, request: object, first: Uint8Array) {
  const place = yield* lease.workplace
  // Isolated, or it would import the agent's sqlite3.py.
  const argv = [python, "-I", ...programWords("tiltyard.tools.states")]
  const process = yield* place.exec({ argv, author: "task" })
  const ended = yield* lastWords(process)
  const input = [new TextEncoder().encode(`${JSON.stringify(request)}\n`), first]
  yield* Effect.forkScoped(Effect.andThen(Effect.forEach(input, process.write), process.endInput))
  const printed = Buffer.concat(yield* Stream.runCollect(process.stdout))
  if ((yield* process.exit) === 0) return printed
  const how = yield* ended
  return how.startsWith(FOUND_WRONG) ? how.slice(FOUND_WRONG.length) : `${python} ${how}`
}, Effect.scoped)

export const database = Options.transform(({ type, name, weight, seconds, python, ...checks }): Evaluator => {
  /** By episode. They are kept here, and reach only the twin. */
  const firstStates = new WeakMap<Lease["state"], Uint8Array>()
  const request = (rest: object) => ({ ...checks, ordered: isOrdered(checks.query ?? ""), ...rest })
  const fault = ({ message }: { readonly message: string }) =>
    new Fault({ by: "evaluator", message: `The state of ${checks.file} cannot be judged: ${message}` })

  return {
    ...{ type, name, weight, seconds },
    runsCode: "environment",
    beforeAgent: Effect.fnUntraced(
      function* (held) {
        const { lease } = yield* forEvaluators(held)
        const { result } = yield* withinTime(seconds, examine(lease, python, request({ phase: "first" }), NOTHING))
        const first = Option.getOrElse(result, () => `its checks took over ${seconds} s`)
        if (typeof first === "string") return yield* Effect.fail({ message: `before the agent began, ${first}` })
        firstStates.set(lease.state, first)
      },
      Effect.scoped,
      Effect.mapError(fault),
    ),
    judge: Effect.fnUntraced(
      function* ({ lease, answer }) {
        const first = firstStates.get(lease.state)
        if (!first) return yield* new Fault({ by: "evaluator", message: "its first state was not kept." })
        const found = yield* examine(lease, python, request({ phase: "last", answer }), first)
        if (typeof found === "string") return { score: 0, reason: found }
        return found.toString() === "passed"
          ? { score: 1, reason: "the state is right" }
          : { score: 0, reason: "the checks ended with no verdict" }
      },
      Effect.catchTags({
        Fault: fault,
        FilesRefused: ({ message }) => Effect.succeed({ score: 0, reason: message }),
      }),
    ),
  }
})
