/** How `python_code` and `python_oj` are called in plain text. */
import * as Effect from "effect/Effect"
import { strip } from "../../../core/episode/python-text.ts"
import type { Extra } from "../../../core/tools/actions.ts"
import type { ActionSyntax } from "../../../core/tools/builtin.ts"

/** What stands between each opening and the next closing, in time that grows only with the text. */
function between(text: string, opening: RegExp, closing: string): Array<string> {
  const found: Array<string> = []
  for (opening.lastIndex = 0; opening.test(text); ) {
    const end = text.indexOf(closing, opening.lastIndex)
    if (end < 0) break
    found.push(text.slice(opening.lastIndex, end))
    opening.lastIndex = end + closing.length
  }
  return found
}

const BLOCKS = [
  [/<python>/g, "</python>"],
  [/```\n?python/g, "```"],
  [/```\n?py/g, "```"],
] as const

export const codeIn = (action: string): string | undefined =>
  BLOCKS.map(([opening, closing]) => between(action, opening, closing))
    .find((blocks) => blocks.length > 0)
    ?.map(strip)
    .join("\n")

export function stdinFor(action: string, { stdin }: Extra): string {
  const [written] = between(action, /```input\n/g, "\n```")
  return written === undefined ? String(stdin ?? "") : strip(written)
}

export const pythonSyntax: ActionSyntax = {
  // Models have been shown these very words.
  usage: "You are able to write and execute Python code securely inside a Firejail sandbox.",
  stops: ["</python>", "```output"],
  accepts: (action) => Effect.succeed(codeIn(action) !== undefined),
}
