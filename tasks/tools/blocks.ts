/** Finding code in a model's text, and wrapping what came of it, as VerlTool's tools for code do. */
import { strip } from "../../core/episode/python-text.ts"

export const FENCE = "```"

/** What stands between each match of `opening` and the next `closing`. It takes linear time, unlike one pattern. */
export function blocksIn(text: string, opening: RegExp, closing: string): Array<string> {
  const search = new RegExp(opening, `${opening.flags}g`)
  const blocks: Array<string> = []
  while (search.test(text)) {
    const end = text.indexOf(closing, search.lastIndex)
    if (end < 0) break
    blocks.push(text.slice(search.lastIndex, end))
    search.lastIndex = end + closing.length
  }
  return blocks
}

/** The blocks of the first kind that has any, trimmed and joined. */
export const joinFirst = (...kinds: ReadonlyArray<ReadonlyArray<string>>): string | undefined =>
  kinds
    .find((blocks) => blocks.length > 0)
    ?.map(strip)
    .join("\n")

const isBlank = (character: string | undefined): boolean => character === " " || character === "\n"

/** Of spaces and newlines only. */
export function stripEnd(text: string): string {
  let end = text.length
  while (isBlank(text[end - 1])) end--
  return text.slice(0, end)
}

export const stripStart = (text: string): string => text.replace(/^[ \n]+/, "")

interface Wrapping {
  /** The tags around code and around output, without their brackets. */
  readonly code: string
  readonly output: string
  /** How its fences begin. */
  readonly fences: ReadonlyArray<string>
  readonly bareAfterToolCall: boolean
}

/** As `ipython_code` and `bash_terminal` have it. */
export function wrapOutput(
  action: string,
  text: string,
  { code, output, fences, bareAfterToolCall }: Wrapping,
): string {
  const [fenced, tagged] = [`\n${FENCE}output\n${text}\n${FENCE}\n`, `\n<${output}>\n${text}\n</${output}>\n`]
  const hasFence = fences.some((fence) => action.includes(FENCE + fence))
  if (action.endsWith(`${FENCE}output`)) return `\n${text}\n${FENCE}\n`
  if (action.endsWith("</tool_call>")) return bareAfterToolCall ? text : fenced
  if (action.endsWith(`<${output}>`)) return `\n${text}\n</${output}>\n`
  if (action.includes(`</${code}>`)) return tagged
  if (action.includes("<|calling system for feedback|>")) {
    return hasFence ? fenced : action.includes(`<${code}>`) ? tagged : `\n${text}\n`
  }
  if (!hasFence && !stripEnd(action).endsWith(FENCE)) return `\n${text}\n`
  return action.split(FENCE).length % 2 === 1 ? fenced : `output\n${text}\n${FENCE}\n`
}

/** Those that are not empty, a line each. */
export const lines = (...parts: ReadonlyArray<string | false | undefined>): string => parts.filter(Boolean).join("\n")
