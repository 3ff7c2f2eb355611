/** Llama 3: a turn that is one JSON object with a name and parameters is a call. No tag sets it apart from an answer. */
import { toJson } from "../python-text.ts"
import { parseExactly } from "../tool-calls.ts"
import { type Call, callOf, isName, malformed, onlyCall, readObject } from "./calls.ts"
import type { Frame } from "./frame.ts"
import type { Syntax } from "./syntax.ts"

const TOKENS = ["<|python_tag|>", "<|eom_id|>", "<|end_of_text|>"]

const STARTS_AS_CALL = /^\{\s*"(?:name"\s*:|type"\s*:\s*"function")/

/** Gives nothing for an answer, which may well be JSON with a name in it. */
function readCall(text: string): Call | undefined {
  const call = readObject(text)
  if (!call) return STARTS_AS_CALL.test(text) ? malformed(text) : undefined
  const { name, type: _, parameters, arguments: args, ...others } = call
  const isCall = isName(name) && (parameters ?? args) !== undefined && Object.keys(others).length === 0
  return isCall ? callOf(name, parameters ?? args) : undefined
}

export function llama3Syntax(frame: Frame): Syntax {
  const { seal, unseal } = frame.vocabulary
  const [tag = "", endOfMessage = "", endOfText = ""] = TOKENS.map((token) => seal(token))
  return {
    delimiters: TOKENS,
    stops: [...frame.stops, endOfMessage, endOfText],
    endings: [endOfMessage],
    advice: 'Write only one JSON object: {"name": <tool name>, "parameters": <JSON object>}.',

    read(text, stop, tools) {
      const tagged = text.indexOf(tag)
      const body = unseal(text.slice(tagged < 0 ? 0 : tagged + tag.length)).trim()
      // Either token says that a result is awaited.
      const awaits = tagged >= 0 || stop === endOfMessage
      const call = awaits ? (readCall(body) ?? malformed(body)) : tools?.length === 0 ? undefined : readCall(body)
      return call ? { content: text.slice(0, Math.max(tagged, 0)).trim(), calls: [call] } : { content: body, calls: [] }
    },

    write(turn) {
      const call = onlyCall(turn)
      return (
        (call ? toJson({ name: call.name, parameters: parseExactly(call.arguments) }) : turn.content) + frame.endOfTurn
      )
    },

    observe: (results, stop) => frame.closing(stop, [endOfMessage]) + frame.asTools(results),
  }
}
