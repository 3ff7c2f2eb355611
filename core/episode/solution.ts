/** An engine that plays a task's `solution`, so that it goes through the same loop as any policy. */
import * as Effect from "effect/Effect"
import type { Actions } from "../task/actions.ts"
import type { Solution } from "../task/schema.ts"
import type { TokenEngine } from "./engine.ts"
import type { ToolSchema } from "./messages.ts"
import { plainIn } from "./speech.ts"

/** It takes one step a turn, and serves one attempt. */
export function solutionEngine(
  { format, contextLength }: TokenEngine,
  solution: Solution,
  tools: ReadonlyArray<ToolSchema>,
  actions?: Actions,
): TokenEngine {
  const steps = [...solution]

  function write(step: Solution[number] = { answer: "" }): Int32Array {
    if ("tool" in step) {
      const call = { name: step.tool, arguments: JSON.stringify(step.arguments) }
      return format.write({ content: "", calls: [call] }, tools)
    }
    const content = "action" in step ? step.action : step.answer
    return actions
      ? plainIn(format, actions).write(content, "answer" in step)
      : format.write({ content, calls: [] }, tools)
  }

  return {
    kind: "tokens",
    format,
    contextLength,
    generate: ({ maxTokens }) =>
      Effect.sync(() => {
        const written = write(steps.shift())
        const ids = format.vision?.place(written, []).ids ?? written
        return { ids: ids.slice(0, maxTokens), logprobs: null, version: null }
      }),
  }
}
