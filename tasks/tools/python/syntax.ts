/** How `python_code` and `python_oj` are called in plain text. */
import * as Effect from "effect/Effect"
import { strip } from "../../../core/episode/python-text.ts"
import type { Extra } from "../../../core/tools/actions.ts"
import type { ActionSyntax } from "../../../core/tools/builtin.ts"
import { blocksIn, FENCE, joinFirst } from "../blocks.ts"

export const codeIn = (action: string): string | undefined =>
  joinFirst(
    blocksIn(action, /<python>/, "</python>"),
    blocksIn(action, /```\n?python/, FENCE),
    blocksIn(action, /```\n?py/, FENCE),
  )

export function stdinFor(action: string, { stdin }: Extra): string {
  const [written] = blocksIn(action, /```input\n/, "\n```")
  return written === undefined ? String(stdin ?? "") : strip(written)
}

export const pythonSyntax: ActionSyntax = {
  // Models have been shown these very words.
  usage: "You are able to write and execute Python code securely inside a Firejail sandbox.",
  stops: ["</python>", "```output"],
  accepts: (action) => Effect.succeed(codeIn(action) !== undefined),
}
