/** `bash_terminal`: a shell that lasts as long as the episode. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { closedObject } from "../../../core/problems.ts"
import { Bytes, Count, Seconds } from "../../../core/task/fields.ts"
import type { Step } from "../../../core/tools/actions.ts"
import { type Builtin, declareTool } from "../../../core/tools/builtin.ts"
import { blocksIn, FENCE, joinFirst, lines, stripEnd, stripStart, wrapOutput } from "../blocks.ts"
import { type Ask, defaultMemory, makeResident } from "../resident.ts"
import { commandsOf } from "./commands.ts"
import { Ends } from "./ends.ts"
import type { Line } from "./scripts.ts"
import { type Printed, startShell } from "./shell.ts"

const Options = closedObject({
  seconds: Seconds.default(10),
  memory: Bytes.optional(),
  outputCharacters: Count.max(2 ** 26).default(2 ** 20),
  startup: z.string().default(""),
})

type Options = z.output<typeof Options>

const declared = declareTool(
  {
    name: "bash_terminal",
    description:
      "Runs commands in a shell. Its folder, variables, functions and background jobs last from call to call. It has no terminal and no input.",
  },
  z.object({ command: z.string().describe("One or more commands") }),
)

const scriptIn = (action: string) =>
  joinFirst(
    blocksIn(action, /<bash>/, "</bash>"),
    blocksIn(action, /```\s*(?:bash|sh|shell)\b/, FENCE),
    blocksIn(action, /```\s*terminal/, FENCE),
  )

const WRAPPING = { code: "bash", output: "o", fences: ["bash", "sh"], bareAfterToolCall: false }

const timeOut = (seconds: number) => `Process timed out after ${seconds} seconds`
const failure = (code: number | undefined) => (code ? `Command exited with code ${code}` : "")

const promptOf = ({ folder, home }: Printed): string =>
  `user@bash-session:${`${folder}/`.startsWith(`${home}/`) ? `~${folder.slice(home.length)}` : folder}$ `

function shown({ stdout, stderr, code }: Printed): string {
  const [output, errors] = [stdout, stderr].map((text) => text.replace(/\r\n?/g, "\n").trimEnd())
  return lines(output, errors || failure(code))
}

/** Each command after a prompt, with what it printed. The script ends with its shell. */
const transcript = Effect.fnUntraced(function* (ask: Ask<Line, Printed>, script: string, options: Options) {
  const text = new Ends(options.outputCharacters)
  const commands = [...commandsOf(script)]
  for (const [index, command] of commands.entries()) {
    const line = { ...command, merged: false, last: index === commands.length - 1 }
    const { reply, timedOut, before, after } = yield* ask(line, options.seconds)
    // A blank line or a comment has the status of the command before it.
    const isIdle = /^\s*(#|$)/.test(line.command)
    const printed = timedOut ? timeOut(options.seconds) : reply && shown(isIdle ? { ...reply, code: 0 } : reply)
    text.add(`${lines(before, reply && promptOf(reply) + line.command, printed, after)}\n`)
    if (after) break
  }
  return stripStart(stripEnd(String(text)))
})

export const bashTerminal: Builtin<Options> = {
  Options,
  runsCode: "environment",
  open: (options) =>
    Effect.succeed({
      syntax: {
        usage:
          "You are able to execute bash commands in a persistent shell session with file operations restricted to temporary directories.",
        stops: ["</bash>", `${FENCE}output`],
        accepts: (action) => Effect.sync(() => scriptIn(action) !== undefined),
      },
      start: Effect.fnUntraced(function* (seat) {
        const inTurn = yield* makeResident<Line, Printed>(seat, {
          name: "The shell",
          loss: "Its state was lost: a new shell starts in the work folder, with no variables, functions or jobs.",
          start: (sandbox, first) =>
            startShell(sandbox, {
              output: options.outputCharacters,
              memory: options.memory ?? defaultMemory(seat),
              // The prompt of text actions calls the work folder `~`.
              startup: lines(!first.merged && "export HOME=$PWD", options.startup),
            }),
        })

        const call = Effect.fnUntraced(function* (ask: Ask<Line, Printed>, command: string) {
          const closed = [...commandsOf(command)].every((each) => each.closed)
          const line = { command, closed, merged: true, last: true }
          const { reply, timedOut, before, after } = yield* ask(line, options.seconds)
          const trouble = lines(timedOut ? timeOut(options.seconds) : failure(reply?.code), after)
          return { text: lines(before, reply?.stdout.trimEnd(), trouble) || "(no output)", isError: trouble !== "" }
        })
        return {
          ready: inTurn((ask) => call(ask, ":")),
          tools: [declared(({ command }) => inTurn((ask) => call(ask, command)))],
          act: (action) =>
            Effect.map(
              inTurn((ask) => transcript(ask, scriptIn(action) ?? "", options)),
              (text): Step => ({ observation: wrapOutput(action, text, WRAPPING), done: false, valid: true }),
            ),
        }
      }),
    }),
}
