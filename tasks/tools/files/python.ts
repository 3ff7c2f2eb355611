/** A tool's file in Python. It is loaded once to find what is wrong with it, and then by a worker that episodes share. */
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as z from "zod"
import { runCommand } from "../../../core/environment/command.ts"
import { Threw } from "../../../core/environment/task-context.ts"
import { BadInput, environmentFault, type Fault } from "../../../core/errors.ts"
import { explain, parseOptions, problemsOf } from "../../../core/problems.ts"
import { Argv, Seconds } from "../../../core/task/fields.ts"
import { hiding } from "../../../core/task/secrets.ts"
import type { Builtin, Kit, Seat } from "../../../core/tools/builtin.ts"
import { Interpreter } from "../../workers/programs.ts"
import { baseToolKit } from "./base-tool.ts"
import { type Attempt, type Functions, sessionOf, syntaxOf } from "./fronts.ts"
import { About, type Args, DEFAULT_SECONDS, optionsOf, withInput } from "./tool-file.ts"
import { type Launch, startFirstWorker } from "./worker.ts"
import { keepWorkers, type Workers } from "./workers.ts"

/** The options that decide which worker an episode gets, so that no row may fill them. */
export const workerFields = { python: Interpreter, stallSeconds: Seconds.min(2).default(30) }

const OfWorker = z.looseObject(workerFields)
const OfBaseTool = OfWorker.extend({ seconds: Seconds.default(DEFAULT_SECONDS) })
const Loaded = About.extend({ shape: z.enum(["functions", "BaseTool"]), description: z.string().default("") })
const Command = z.object({ argv: Argv, input: z.string() })

interface Entry {
  readonly options: Args
  /** Whether a row fills any of them. */
  readonly byRow: boolean
  /** Those that the options read. */
  readonly variables: ReadonlyMap<string, string>
  readonly folder: string
}

function aboutOf(file: string, told: unknown) {
  const parsed = Loaded.safeParse(told, parseOptions)
  if (parsed.success) return Effect.succeed(parsed.data)
  return Effect.fail(environmentFault(explain(problemsOf(parsed.error.issues), () => file)))
}

export const pythonTool = Effect.fnUntraced(function* (file: string, { options, byRow, variables, folder }: Entry) {
  const launchFor = (
    { python, stallSeconds, seconds: _, ...own }: z.output<typeof OfWorker>,
    made: boolean,
  ): Launch => ({
    python: python.includes("/") ? resolve(folder, python) : python,
    file,
    options: made ? own : null,
    stallSeconds,
    // It has all our variables.
    redact: hiding(variables, [own, process.env]),
  })
  const given = OfWorker.safeParse(options, parseOptions)
  if (!given.success) return yield* new BadInput({ message: explain(problemsOf(given.error.issues), () => file) })
  const found = yield* startFirstWorker(launchFor(given.data, !byRow)).pipe(
    Effect.flatMap(({ about }) => aboutOf(file, about)),
    Effect.scoped,
    Effect.mapError(({ message }) => new BadInput({ message })),
  )
  const checked = withInput(found)
  const isClass = found.shape === "BaseTool"

  const builtin: Builtin<z.output<typeof OfBaseTool>> = {
    name: found.name,
    Options: isClass ? OfBaseTool : optionsOf(found, workerFields),
    ...(found.runsCode && { runsCode: "environment" }),
    open: Effect.fnUntraced(function* (options, { commons }): Effect.fn.Return<Kit, Fault> {
      const key = JSON.stringify([file, options.python, options.stallSeconds, isClass && options])
      const keep = Effect.suspend(() => keepWorkers(commons.onHost, launchFor(options, isClass)))
      const workers = yield* commons.shared(`file ${key}`, keep)
      // Two entries may make one class with other options, and so with another usage.
      const about = yield* aboutOf(file, (yield* workers.current).about)
      const parse = (action: string) =>
        Effect.flatMap(workers.current, ({ request }) => request({ do: "parse", action }))
      const accepts = (action: string) => Effect.map(parse(action), isClass ? Boolean : Predicate.isObject)
      const syntax = about.syntax && syntaxOf(about.syntax, options.seconds, accepts)
      if (isClass && syntax) return baseToolKit(about.name, syntax, options.seconds, workers)
      const start = (seat: Seat) =>
        Effect.map(functionsIn(workers, seat, options), (functions) =>
          sessionOf(checked, options.seconds, seat, { ...functions, parse }),
        )
      return { ...(syntax && { syntax }), start }
    }),
  }
  return builtin
})

const functionsIn = Effect.fnUntraced(function* (workers: Workers, seat: Seat, options: Args) {
  const request = yield* workers.join
  function exec(question: unknown): Attempt<unknown> {
    const { data } = Command.safeParse(question)
    if (!data) return new Threw({ message: "context.exec takes a list of words, and text as its input." })
    return Effect.flatMap(seat.sandbox, (sandbox) => runCommand(sandbox, { argv: data.argv }, data.input))
  }
  const run: Functions["run"] = (args, extra) => {
    const { task, spec } = seat.lease()
    const what = { do: "run", args, context: { options, extra, row: task.row }, most: spec.limits.outputBytes }
    return Effect.map(request(undefined, what, exec), (result) => {
      if (!Predicate.isObject(result) || typeof result.text !== "string") return result
      const { is_error, ...rest } = result
      return is_error ? { ...rest, isError: true } : rest
    })
  }
  const wrap: Functions["wrap"] = (text, action) => request(undefined, { do: "wrap", text, action })
  return { run, wrap }
})
