/** The text of Hermes tool calls: JSON with a name and arguments, between `<tool_call>` tags. */
import * as Predicate from "effect/Predicate"
import { toJson } from "../chat-template.ts"
import type { ToolCall } from "../messages.ts"
import { parseExactly } from "../tool-calls.ts"
import type { Parsed } from "./format.ts"

const OPEN = "<tool_call>"
const CLOSE = "</tool_call>"
/** The first closing tag outside a JSON string. */
const STRING_OR_CLOSE = /"(?:[^"\\\n]|\\.)*"|<\/tool_call>/g

type Call = ToolCall["function"]

/** `thinking` says that the prompt has already opened a `<think>` block. */
export function parseTurn(turn: string, thinking = false): Parsed {
  const opened = thinking || turn.trimStart().startsWith("<think>")
  if (!opened) return parseCalls(turn)
  // A call that is only thought about is not made.
  const [thought = "", ...rest] = turn.split("</think>")
  return { ...parseCalls(rest.join("</think>")), reasoning: thought.replace("<think>", "").trim() }
}

function parseCalls(text: string): Parsed {
  const calls: Array<Call> = []
  let content = ""
  let rest = text
  for (let open = rest.indexOf(OPEN); open >= 0; open = rest.indexOf(OPEN)) {
    content += rest.slice(0, open)
    rest = rest.slice(open + OPEN.length)
    const close = rest.matchAll(STRING_OR_CLOSE).find(([found]) => found === CLOSE)?.index
    const body = rest.slice(0, close).trim()
    calls.push((close === undefined ? undefined : readCall(body)) ?? { name: "", arguments: body })
    rest = close === undefined ? "" : rest.slice(close + CLOSE.length)
  }
  return { content: (content + rest).trim(), calls }
}

function readCall(body: string): Call | undefined {
  try {
    const call = parseExactly(body)
    if (!Predicate.isObject(call) || typeof call.name !== "string" || call.name === "") return undefined
    const args = call.arguments ?? {}
    return { name: call.name, arguments: typeof args === "string" ? args : JSON.stringify(args) }
  } catch {
    return undefined
  }
}

export function writeTurn({ content, calls }: Parsed): string {
  const written = calls.map(
    ({ name, arguments: args }) => `${OPEN}\n${toJson({ name, arguments: JSON.parse(args) })}\n${CLOSE}`,
  )
  return [content, ...written].filter(Boolean).join("\n")
}

/** For a template that knows no tools. It is short, since every episode carries it. */
export const describeTools = (tools: ReadonlyArray<object>): string =>
  `You can use these tools:\n<tools>\n${tools.map(toJson).join("\n")}\n</tools>\n` +
  `To call one, write:\n${OPEN}\n{"name": <tool name>, "arguments": <JSON object>}\n${CLOSE}`

export const writeResults = (results: ReadonlyArray<string>): string =>
  results.map((result) => `<tool_response>\n${result}\n</tool_response>`).join("\n")
