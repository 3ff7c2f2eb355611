/** An engine that plays a task's `solution`, so that it goes through the same loop as any policy. */
import * as Effect from "effect/Effect"
import type { Solution } from "../task/schema.ts"
import type { TokenEngine } from "./engine.ts"
import type { Parsed } from "./formats/format.ts"
import type { ToolSchema } from "./messages.ts"

/** It takes one step a turn, and serves one attempt. */
export function solutionEngine(
  { format, contextLength }: TokenEngine,
  solution: Solution,
  tools: ReadonlyArray<ToolSchema>,
): TokenEngine {
  const turns = solution.map(
    (step): Parsed =>
      "answer" in step
        ? { content: step.answer, calls: [] }
        : { content: "", calls: [{ name: step.tool, arguments: JSON.stringify(step.arguments) }] },
  )
  return {
    kind: "tokens",
    format,
    contextLength,
    generate: ({ maxTokens }) =>
      Effect.sync(() => {
        const written = format.write(turns.shift() ?? { content: "", calls: [] }, tools)
        const ids = format.vision?.place(written, []).ids ?? written
        return { ids: ids.slice(0, maxTokens), logprobs: null, version: null }
      }),
  }
}
