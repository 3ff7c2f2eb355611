import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import type { Lease } from "../../core/environment/lease.ts"
import { Pool } from "../../core/environment/pool.ts"
import { parseArguments } from "../../core/episode/tool-calls.ts"
import { BadInput, RunFailed } from "../../core/errors.ts"
import { suggest } from "../../core/problems.ts"
import { notify } from "../../core/progress.ts"
import { mapText } from "../../core/task/secrets.ts"
import { toolTaskFile } from "../../tasks/tools/choice.ts"
import { loadToolTasks } from "../input/tool-tasks.ts"
import { openPool } from "../jobs.ts"
import { type Attempt, listingOf, makeTrial, type Tried } from "../try/trial.ts"
import type { Command, Values } from "./command.ts"
import { clusterFlags, sandboxFlags, sandboxSettings } from "./flags.ts"
import { plainText } from "./terminal.ts"
import { toolChoice, toolFlags } from "./tool-flags.ts"

const { tool_type: _, ...choiceFlags } = toolFlags

const flags: Command["flags"] = {
  action: { takes: "TEXT", help: "Make one call in the tool's text syntax" },
  arguments: { takes: "JSON", help: "Make one call as an MCP tool" },
  tool: { takes: "NAME", help: "Which MCP tool, if it has several" },
  stdin: { help: "Wait for calls on standard input, one a line; lines that are already there need no flag" },
  extra: { takes: "JSON", help: "The extra fields, as a trainer or a row's extra_info would give them" },
  out: { takes: "FOLDER", help: "Save images and sounds here" },
  ...choiceFlags,
  ...sandboxFlags,
  ...clusterFlags,
  json: { help: "Print the listing, or a line for each call, as JSON" },
}

const objectIn = (values: Values, flag: string) => {
  const parsed = parseArguments(values[flag] ?? "")
  return parsed ? Effect.succeed(parsed) : new BadInput({ message: `--${flag} takes a JSON object.` })
}

function toolNamed({ tools }: Lease, name: string | undefined): Effect.Effect<string, BadInput> {
  const names = [...tools.keys()]
  const chosen = name ?? (names.length === 1 ? names[0] : undefined)
  if (chosen !== undefined && tools.has(chosen)) return Effect.succeed(chosen)
  if (names.length === 0) return new BadInput({ message: "It has no MCP tool. Give it an action." })
  const why = name ? `there is no tool "${name}".${suggest(name, names)}` : `choose one of ${names.join(", ")}.`
  return new BadInput({ message: `--tool: ${why}` })
}

/** `{…}` or `NAME {…}` calls an MCP tool. Any other line is an action: as it is, or in JSON's quotes. */
function attemptOn(line: string, lease: Lease, tool: string | undefined): Effect.Effect<Attempt, BadInput> {
  const [first = ""] = line.split(" ", 1)
  const named = lease.tools.has(first) ? first : undefined
  const args = parseArguments(line.slice(named?.length))
  if (args) return Effect.map(toolNamed(lease, named ?? tool), (tool) => ({ tool, args }))
  const quoted = Option.filter(Option.liftThrowable(JSON.parse)(line), Predicate.isString)
  return Effect.succeed({ action: Option.getOrElse(quoted, () => line) })
}

/** Unless told to wait, it takes an input that stays silent for none: many callers leave a pipe open. */
const inputLines = Effect.fnUntraced(function* (wait: boolean) {
  if (!wait && process.stdin.isTTY) return Stream.empty
  const lines = createInterface({ input: process.stdin, crlfDelay: Number.POSITIVE_INFINITY })[Symbol.asyncIterator]()
  const next = Effect.promise(() => lines.next())
  const first = yield* wait ? Effect.asSome(next) : Effect.timeoutOption(next, "1 second")
  if (Option.isNone(first)) return Stream.empty
  return Stream.concat(Stream.succeed(first.value), Stream.fromEffectRepeat(next)).pipe(
    Stream.takeWhile(({ done }) => !done),
    Stream.map(({ value }) => value ?? ""),
    Stream.filter((line) => line.trim() !== ""),
  )
})

function listed({ tools, syntaxes }: ReturnType<typeof listingOf>): string {
  const blocks = [
    ...tools.map(({ name, description, inputSchema }) => [
      `MCP tool: ${name}`,
      description,
      `Arguments: ${JSON.stringify(inputSchema)}`,
    ]),
    ...syntaxes.map(({ name, usage, stops }) => [`Text syntax: ${name}`, usage, `Stops: ${JSON.stringify(stops)}`]),
  ]
  return blocks.map((lines) => lines.filter(Boolean).join("\n").replaceAll("\n", "\n  ")).join("\n\n")
}

export const tryTool: Command = {
  argument: "TOOL",
  summary: "Show a built-in tool or a tool's file, or call it, with no model.",
  flags,
  run: Effect.fnUntraced(function* (tool = "", values, print) {
    const { action } = values
    if (action !== undefined && (values.arguments ?? values.tool) !== undefined)
      return yield* new BadInput({ message: "--action goes with neither --arguments nor --tool." })
    const [args, extra] = [yield* objectIn(values, "arguments"), yield* objectIn(values, "extra")]
    const settings = yield* sandboxSettings(values)
    const file = yield* toolTaskFile({ ...toolChoice(values), tools: [tool] })
    const taskSet = yield* loadToolTasks(file)
    const [task] = taskSet.tasks
    if (!task) return
    const { lease: borrow } = yield* Effect.provideContext(
      Pool,
      yield* openPool({ taskSet, settings, given: new Set() }, 1),
    )
    const failed = ({ message }: { message: string }) => new RunFailed({ message: task.redact(message) })
    const lease = yield* Effect.mapError(borrow({ ...task, row: { extra_info: extra } }), failed)
    const trial = makeTrial(lease, extra, values.out)

    const show = Effect.fnUntraced(function* ({ reply, text, notes }: Tried) {
      if (values.json) return yield* print(JSON.stringify(mapText(reply, task.redact)))
      yield* print(plainText(task.redact(text)))
      yield* Effect.forEach(notes, (note) => notify(task.redact(note)))
    })
    const make = (attempt: Attempt) => Effect.flatMap(Effect.mapError(trial(attempt), failed), show)
    if (action !== undefined) return yield* make({ action })
    if (values.arguments !== undefined) return yield* make({ tool: yield* toolNamed(lease, values.tool), args })

    const calls = yield* (yield* inputLines(values.stdin !== undefined)).pipe(
      Stream.mapEffect((line) => Effect.flatMap(attemptOn(line, lease, values.tool), make)),
      Stream.runCount,
    )
    if (calls > 0 || values.stdin) return
    const listing = listingOf(lease)
    yield* print(values.json ? JSON.stringify(listing) : plainText(listed(listing)))
  }, Effect.scoped),
}
