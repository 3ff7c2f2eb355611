/** `python_code`: runs a snippet in a new process, and shows what it printed. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { closedObject } from "../../../core/problems.ts"
import { type Builtin, declareTool } from "../../../core/tools/builtin.ts"
import { stripEnd, stripStart } from "../blocks.ts"
import { head } from "../text.ts"
import { errorsOf, NOTHING, snippetOptions, snippetsFor } from "./snippets.ts"
import { codeIn, pythonSyntax, stdinFor } from "./syntax.ts"

const Options = closedObject({
  ...snippetOptions,
  preamble: z.boolean().default(true),
  doneWithoutError: z.boolean().default(false),
})

const tool = declareTool(
  { name: "python_code", description: "Runs a Python program and gives what it prints. No variable is kept." },
  z.object({ code: z.string(), stdin: z.string().optional() }),
)

const MOST_CHARACTERS = 100_000

function wrap(action: string, output: string): string {
  const fenced = `\n\`\`\`result\n${output}\n\`\`\`\n`
  if (action.includes("```output") || action.includes("```python"))
    return action.split("```").length % 2 === 1 ? fenced : `\n${output}\n\`\`\`\n`
  if (action.includes("</tool_call>")) return `\n<tool_response>${fenced}</tool_response>\n`
  return `${stripEnd(action).endsWith("<result>") ? "" : "\n<result>"}\n${output}\n</result>\n`
}

export const pythonCode: Builtin<z.output<typeof Options>> = {
  Options,
  runsCode: "anywhere",
  stateless: true,
  open: (options, { commons }) =>
    Effect.succeed({
      syntax: pythonSyntax,
      start: Effect.fnUntraced(function* (seat) {
        const { run: runSnippet, beforeAgent } = yield* snippetsFor(seat, commons, options)
        const run = (code: string, stdin: string) =>
          Effect.map(runSnippet({ code, stdin, seconds: options.seconds, preamble: options.preamble }), (ran) => {
            const errors = errorsOf(ran, options)
            return { text: stripStart(stripEnd(`${ran.stdout}\n${errors}`)), errors, isError: ran.end !== 0 }
          })
        return {
          beforeAgent,
          ready: runSnippet(NOTHING),
          tools: [tool(({ code, stdin = "" }) => Effect.map(run(code, stdin), ({ errors: _, ...result }) => result))],
          act: (action, extra) =>
            Effect.map(run(codeIn(action) ?? "", stdinFor(action, extra)), ({ text, errors }) => ({
              observation: wrap(action, head(text, MOST_CHARACTERS)),
              done: options.doneWithoutError && errors === "",
              valid: true,
            })),
        }
      }),
    }),
}
