/** `ipython_code`: cells of Python in a namespace that lasts as long as the episode. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { closedObject } from "../../../core/problems.ts"
import { Bytes, Seconds } from "../../../core/task/fields.ts"
import type { ToolResult } from "../../../core/task/functions.ts"
import type { Step } from "../../../core/tools/actions.ts"
import { type Builtin, declareTool } from "../../../core/tools/builtin.ts"
import { Interpreter } from "../../workers/programs.ts"
import { FENCE, lines, stripStart, wrapOutput } from "../blocks.ts"
import { defaultMemory, makeResident, type Outcome } from "../resident.ts"
import { codeIn, shown, tidyTraceback, WRAPPING } from "./actions.ts"
import { type Cell, startKernel } from "./kernel.ts"

const Options = closedObject({
  python: Interpreter,
  seconds: Seconds.default(10),
  memory: Bytes.optional(),
  plots: z.int().nonnegative().default(8),
})

const declared = declareTool(
  {
    name: "ipython_code",
    description:
      "Runs a cell of Python, and shows its output, its last value and its matplotlib plots. Variables and imports last from call to call.",
  },
  z.object({ code: z.string() }),
)

const timeOut = (seconds: number) => `Execution time out after ${seconds} seconds`
const NO_OUTPUT = "Script executed successfully (no output)"
const NO_CODE = "Error: script must be a non-empty string"

const plotsOf = (cell: Cell | undefined) => cell?.plots.map((plot) => `data:image/png;base64,${plot}`) ?? []

function toResult({ reply, timedOut, before, after }: Outcome<Cell>, seconds: number): ToolResult {
  const images = plotsOf(reply).map((data) => ({ data }))
  const isError = timedOut || !reply?.success
  const stdout = reply && (isError ? tidyTraceback(reply.stdout) : reply.stdout.trimEnd())
  const printed = lines(stdout, reply?.stderr.trimEnd(), timedOut && timeOut(seconds), after)
  const text = lines(before, printed || (!isError && images.length === 0 && NO_OUTPUT))
  return { text, isError, ...(images.length > 0 && { images }) }
}

function toStep(
  action: string,
  code: string,
  { reply, timedOut, before, after }: Outcome<Cell>,
  seconds: number,
): Step {
  const image = timedOut ? [] : plotsOf(reply)
  const printed = timedOut ? timeOut(seconds) : stripStart(reply ? shown(reply) : "")
  // There must be as many of these marks as images.
  const safe = image.length > 0 ? printed.replaceAll("<image>", "<image >") : printed
  const text = lines(before, lines(safe, "<image>".repeat(image.length), after) || NO_OUTPUT)
  const observation = {
    obs: wrapOutput(action, text, WRAPPING),
    metrics: { code_success: !timedOut && (reply?.success ?? false), code_lines: code.split("\n").length },
    timeout: timedOut,
    ...(image.length > 0 && { image }),
  }
  return { observation, done: false, valid: true }
}

export const ipythonCode: Builtin<z.output<typeof Options>> = {
  Options,
  runsCode: "environment",
  open: ({ seconds, ...options }) =>
    Effect.succeed({
      syntax: {
        usage: "You are able to write and execute Python code using IPython with persistent state across executions.",
        stops: ["</python>", `${FENCE}output`, "</tool_call>"],
        accepts: (action) => Effect.sync(() => codeIn(action) !== undefined),
      },
      start: Effect.fnUntraced(function* (seat) {
        const inTurn = yield* makeResident<string, Cell>(seat, {
          name: "The kernel",
          loss: "Its state was lost: a new kernel has none of its variables or imports.",
          start: (sandbox) =>
            startKernel(sandbox, {
              ...options,
              memory: options.memory ?? defaultMemory(seat),
            }),
        })
        const run = (code: string) =>
          code.trim() === ""
            ? Effect.succeed({ reply: undefined, timedOut: false, before: "", after: NO_CODE })
            : inTurn((ask) => ask(code, seconds))
        return {
          ready: run("pass"),
          tools: [declared(({ code }) => Effect.map(run(code), (outcome) => toResult(outcome, seconds)))],
          act(action) {
            const code = codeIn(action) ?? ""
            return Effect.map(run(code), (outcome) => toStep(action, code, outcome, seconds))
          },
        }
      }),
    }),
}
