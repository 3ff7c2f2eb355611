import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { parseArguments } from "../../core/episode/tool-calls.ts"
import { BadInput } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import { mapText } from "../../core/task/secrets.ts"
import { attemptOn, inputLines, toolNamed } from "../try/attempts.ts"
import { tryJob } from "../try/job.ts"
import { type Attempt, listingOf, type Tried } from "../try/trial.ts"
import type { Command, Values } from "./command.ts"
import { clusterFlags, sandboxFlags, sandboxSettings } from "./sandbox-flags.ts"
import { SYNOPSES } from "./synopses.ts"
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
  ...SYNOPSES.try,
  flags,
  run: Effect.fnUntraced(function* (tool = "", values, print) {
    const { action } = values
    if (action !== undefined && (values.arguments ?? values.tool) !== undefined)
      return yield* new BadInput({ message: "--action goes with neither --arguments nor --tool." })
    const [args, extra] = [yield* objectIn(values, "arguments"), yield* objectIn(values, "extra")]
    const settings = yield* sandboxSettings(values)
    const { lease, trial } = yield* tryJob({ ...toolChoice(values), tools: [tool] }, settings, extra, values.out)
    const { task } = lease

    const show = Effect.fnUntraced(function* ({ reply, text, notes }: Tried) {
      if (values.json) return yield* print(JSON.stringify(mapText(reply, task.redact)))
      yield* print(plainText(task.redact(text)))
      yield* Effect.forEach(notes, (note) => notify(task.redact(note)))
    })
    const make = (attempt: Attempt) => Effect.flatMap(trial(attempt), show)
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
