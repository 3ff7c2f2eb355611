/** Qwen's XML calls. A value is bare text, and only the tool's schema says whether `1` is a number. */
import * as Predicate from "effect/Predicate"
import { exchange, tryRender } from "../chat-template.ts"
import type { ToolSchema } from "../messages.ts"
import { str, toJson } from "../python-text.ts"
import { parseExactly } from "../tool-calls.ts"
import { type Call, callOf, isLargeInteger, malformed, readObject, splitCalls } from "./calls.ts"
import type { Parsed } from "./format.ts"
import type { Frame } from "./frame.ts"
import { CLOSE, hermesSyntax, OPEN } from "./hermes.ts"
import type { Syntax } from "./syntax.ts"
import { readThinking, writeThinking } from "./thinking.ts"

const FUNCTION = /^<function=([^>\n]+)>(.*)<\/function>$/s
/** A value may hold any tag, but for one that opens a parameter: then its own was left unclosed. */
const PARAMETER = /\s*<parameter=([^>\n]+)>\n?((?:(?!<parameter=).)*?)\n?<\/parameter>\s*(?=<parameter=|$)/gsy
const END_OF_CALL = /(?:^\s*<function=[^>\n]*>|<\/parameter>)\s*<\/function>\s*<\/tool_call>/
const PYTHON = new Map([
  ["True", "true"],
  ["False", "false"],
  ["None", "null"],
])

function closesAt(text: string): number {
  const end = END_OF_CALL.exec(text)
  return end ? end.index + end[0].length - CLOSE.length : text.indexOf(CLOSE)
}

function readCall(body: string, tools: ReadonlyArray<ToolSchema>): Call | undefined {
  const [, name, inside = ""] = FUNCTION.exec(body) ?? []
  const parameters = [...inside.matchAll(PARAMETER)]
  const matched = parameters.map(([whole]) => whole).join("")
  if (!name || matched.trim() !== inside.trim()) return undefined
  const schema = tools.find((tool) => tool.name === name)?.parameters
  const typed = parameters.map(([, key = "", text = ""]) => [
    key,
    coerce(text, typesOf(at(schema, ["properties", key]), schema)),
  ])
  return callOf(name, Object.fromEntries(typed))
}

const at = (value: unknown, path: ReadonlyArray<string>): unknown =>
  path.reduce((inner, key) => Object(inner)[key], value)

function typeOf(value: unknown): string {
  if (value === null) return "null"
  if (Array.isArray(value)) return "array"
  return isLargeInteger(value) ? "number" : typeof value
}

/** The JSON types that a schema allows; none if it does not say. */
function typesOf(schema: unknown, root: unknown, depth = 0): Array<string> {
  if (!Predicate.isObject(schema) || depth > 8) return []
  const { type, $ref, anyOf, oneOf, allOf } = schema
  if (type) return [type].flat().map((name) => (name === "integer" ? "number" : String(name)))
  if (Array.isArray(schema.enum)) return schema.enum.map(typeOf)
  if ("const" in schema) return [typeOf(schema.const)]
  const referred = typeof $ref === "string" ? at(root, $ref.split("/").slice(1)) : undefined
  return [referred, anyOf, oneOf, allOf].flat().flatMap((option) => typesOf(option, root, depth + 1))
}

function coerce(text: string, types: ReadonlyArray<string>): unknown {
  const json = PYTHON.get(text.trim()) ?? text
  try {
    // A large integer keeps its digits only inside a list.
    const value = typeof JSON.parse(json) === "string" ? text : at(parseExactly(`[${json}]`), ["0"])
    return types.includes("string") && !types.includes(typeOf(value)) ? text : value
  } catch {
    return text
  }
}

export function qwenXmlSyntax(frame: Frame): Syntax {
  // Before Qwen3.6, templates wrote `True` and `None`.
  const writesPython = tryRender(frame.render, exchange([""], { n: true })).includes("\nTrue\n")
  const writeValue = (value: unknown) =>
    typeof value === "string" || (writesPython && (value === null || typeof value === "boolean"))
      ? str(value)
      : toJson(value)

  function writeCall({ name, arguments: args }: Call): string {
    const parameters = Object.entries(readObject(args) ?? {}).map(
      ([key, value]) => `<parameter=${key}>\n${writeValue(value)}\n</parameter>\n`,
    )
    return `${OPEN}\n<function=${name}>\n${parameters.join("")}</function>\n${CLOSE}`
  }

  function readSaid(said: string, tools: ReadonlyArray<ToolSchema>): Parsed {
    const { content, calls } = splitCalls(said, {
      open: OPEN,
      close: CLOSE,
      closesAt,
      read: (body) => readCall(body, tools),
    })
    // These models often leave out the first tag, and what follows is no answer.
    const bare = content.search(/^<function=/m)
    return bare < 0
      ? { content, calls }
      : { content: content.slice(0, bare).trim(), calls: [...calls, malformed(content.slice(bare))] }
  }

  return {
    ...hermesSyntax(frame),
    advice:
      "Inside the tool_call tags, write <function=NAME>, then <parameter=KEY>VALUE</parameter> for each argument, then </function>.",
    read: (text, _, tools = []) => readThinking(frame, text, (said) => readSaid(said, tools)),
    write: ({ content, reasoning, calls }) =>
      writeThinking(frame, reasoning, [content, calls.map(writeCall).join("\n")].filter(Boolean).join("\n\n")),
  }
}
