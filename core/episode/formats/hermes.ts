/**
 * Hermes: JSON with a name and arguments, between `<tool_call>` tags. A template that writes such calls itself is
 * given the tools and results. Any other gets them as text, in its system and user turns.
 */
import { asFunctionTool } from "../messages.ts"
import { toJson } from "../python-text.ts"
import { JSON_ADVICE, parseExactly } from "../tool-calls.ts"
import { type Call, callOf, isName, readObject, splitCalls } from "./calls.ts"
import type { Frame } from "./frame.ts"
import type { Syntax } from "./syntax.ts"
import { readThinking, writeThinking } from "./thinking.ts"

export const [OPEN, CLOSE] = ["<tool_call>", "</tool_call>"]
export const RESULT_TAGS = ["<tool_response>", "</tool_response>"]
/** The first closing tag outside a JSON string. */
const STRING_OR_CLOSE = /"(?:[^"\\\n]|\\.)*"|<\/tool_call>/g

const closesAt = (text: string) => text.matchAll(STRING_OR_CLOSE).find(([found]) => found === CLOSE)?.index

function read(body: string): Call | undefined {
  const call = readObject(body)
  return isName(call?.name) ? callOf(call.name, call.arguments) : undefined
}

const writeCall = ({ name, arguments: args }: Call) =>
  `${OPEN}\n${toJson({ name, arguments: parseExactly(args) })}\n${CLOSE}`

export const hermesSyntax = (frame: Frame): Syntax => ({
  delimiters: RESULT_TAGS,
  stops: frame.stops,
  advice: JSON_ADVICE,
  read: (text) => readThinking(frame, text, (said) => splitCalls(said, { open: OPEN, close: CLOSE, closesAt, read })),
  write: ({ content, reasoning, calls }) =>
    writeThinking(frame, reasoning, [content, ...calls.map(writeCall)].filter(Boolean).join("\n")),
  observe: (results, stop) => frame.closing(stop) + frame.asTools(results),
})

export function hermesAsText(frame: Frame): Syntax {
  const { seal } = frame.vocabulary
  // It is short, since every episode carries it.
  const how = seal(`To call one, write:\n${OPEN}\n{"name": <tool name>, "arguments": <JSON object>}\n${CLOSE}`)
  const [before, after] = RESULT_TAGS.map((tag) => seal(tag))
  return {
    ...hermesSyntax(frame),
    describe(tools) {
      const listed = tools.map((tool) => toJson(asFunctionTool(tool))).join("\n")
      return listed && `You can use these tools:\n<tools>\n${listed}\n</tools>\n${how}`
    },
    observe: (results, stop) =>
      frame.closing(stop) + frame.asUser(results.map((result) => `${before}\n${result}\n${after}`).join("\n")),
  }
}
