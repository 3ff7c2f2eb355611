/** A Python file of the user's. It is loaded once to find what is wrong with it, and then by workers that call it. */
import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as z from "zod"
import { withLease } from "../../core/environment/task-context.ts"
import { BadInput, describe, Fault } from "../../core/errors.ts"
import { parseOptions, problemsOf } from "../../core/problems.ts"
import { Arguments, Argv, Count } from "../../core/task/fields.ts"
import type { EvaluatorContext, TaskContext } from "../../core/task/functions.ts"
import { hiding } from "../../core/task/secrets.ts"
import type { Args } from "../tools/files/tool-file.ts"
import { type Launch, startFirstWorker } from "../tools/files/worker.ts"
import { Interpreter } from "../workers/programs.ts"
import { poolOfWorkers } from "./python-pool.ts"

export const PythonOptions = z.object({ python: Interpreter, workers: Count.default(8) })

const Question = z.discriminatedUnion("do", [
  z.object({ do: z.literal("look_up"), name: z.enum(["state", "workdir"]) }),
  z.object({ do: z.literal("exec"), argv: Argv, input: z.string() }),
  z.object({ do: z.literal("read_file"), path: z.string() }),
  z.object({ do: z.literal("write_files"), files: z.record(z.string(), z.string()) }),
  z.object({ do: z.literal("call_tool"), name: z.string(), arguments: Arguments }),
])

async function serve(context: TaskContext, asked: unknown): Promise<unknown> {
  const { data, error } = Question.safeParse(asked, parseOptions)
  if (error) throw new Error(`context.${Object(asked).do}: ${problemsOf(error.issues)[0]?.message}`)
  if (data.do === "look_up") return context[data.name]
  if (data.do === "exec") return context.exec(data.argv, data)
  if (data.do === "read_file") return context.readFile(data.path)
  if (data.do === "write_files") {
    const files = Object.entries(data.files).map(([path, bytes]) => [path, Buffer.from(bytes, "base64")])
    return context.writeFiles(Object.fromEntries(files))
  }
  const { text, isError = false } = await context.callTool(data.name, data.arguments)
  return { text, is_error: isError }
}

/** Each entry as JSON. What a TypeScript function put there may have none, and Python then does not see it. */
function entriesOf(state: Args): Map<string, string> {
  const entries = Object.entries(state).flatMap(([key, value]) => {
    try {
      return value === undefined ? [] : [[key, JSON.stringify(JSON.parse(JSON.stringify(value)))] as const]
    } catch {
      return []
    }
  })
  return new Map(entries)
}

/** The `first` worker ends with the scope. `call` outlasts it. */
export const loadPython = Effect.fnUntraced(function* (
  file: string,
  holds: NonNullable<Launch["holds"]>,
  { python, workers }: z.output<typeof PythonOptions>,
) {
  if (!existsSync(file)) return yield* new BadInput({ message: `${file}: no such file.` })
  // It has all our variables.
  const redact = hiding(new Map(), [process.env])
  const launch: Launch = { python, file, holds, options: null, stallSeconds: 30, redact }
  const first = yield* startFirstWorker(launch)

  async function call(
    context: TaskContext | EvaluatorContext,
    what: Args & { readonly do: string; readonly name: string },
  ) {
    // For a stored episode these are not sent, so that the function has to ask if it needs them.
    const isLive = !(await withLease(context, Effect.succeed)).onMissed
    const state = isLive ? context.state : {}
    const before = entriesOf(state)
    const sent = Object.fromEntries([...before].map(([key, json]) => [key, JSON.parse(json)]))
    const known = { row: context.row, ...(isLive && { workdir: context.workdir, state: sent }) }
    const isEvaluator = "answer" in context
    const work = isEvaluator && {
      ...{ answer: context.answer, turns: context.turns },
      ...{ messages: context.messages, step_rewards: context.stepRewards },
    }
    const answer = (asked: unknown) =>
      Effect.promise(() =>
        serve(context, asked).then(
          (result = null) => ({ result }),
          (error) => ({ error: describe(error) }),
        ),
      )
    const outcome = await withLease(context, ({ commons, task }) =>
      commons
        .shared(
          `functions ${JSON.stringify([file, holds, python, workers])}`,
          poolOfWorkers(commons.onHost, launch, workers),
        )
        .pipe(
          Effect.flatMap((request) => request(task.redact, { ...what, context: { ...known, ...work } }, answer)),
          Effect.catchTag("Fault", ({ by, message }) =>
            Effect.fail(new Fault({ by: isEvaluator ? "evaluator" : by, message: `${what.name}: ${message}` })),
          ),
        ),
    )
    const { state: after, ...rest }: Record<string, unknown> = Object(outcome)
    const changed = entriesOf(Predicate.isObject(after) ? after : {})
    for (const key of before.keys()) if (!changed.has(key)) delete state[key]
    for (const [key, json] of changed) if (json !== before.get(key)) state[key] = JSON.parse(json)
    return rest
  }
  return { first, call, redact }
})

export type PythonFile = Effect.Success<ReturnType<typeof loadPython>>
