/** VerlTool's way to write a call to an MCP server, and what it answers. */
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { str, strip, toJson } from "../../../core/episode/python-text.ts"
import { parseExactly } from "../../../core/episode/tool-calls.ts"
import { firstBetween, head, inAscii } from "../text.ts"

export interface Call {
  readonly server: string | undefined
  readonly name: string
  readonly args: unknown
}

export const USAGE = 'You can call remote MCP tools using <tool_call>{"name":..., "arguments":{...}}</tool_call>.'

const MOST_CHARACTERS = 20_000

/** As Python has it. */
export const isTrue = (value: unknown): boolean =>
  Predicate.isObjectOrArray(value) ? Object.keys(value).length > 0 : Boolean(value)

function json(text: string): unknown {
  try {
    return parseExactly(text)
  } catch {
    return undefined
  }
}

function written(action: string): unknown {
  const tagged = firstBetween(action, /<tool_call>/, /<\/tool_call>/)
  if (tagged !== undefined) return json(strip(tagged))
  const whole = json(action)
  if (!Predicate.isObject(whole)) return undefined
  const call = Predicate.isObject(whole.action) ? whole.action : "tool" in whole && "arguments" in whole && whole
  return call && { server: call.server, name: call.tool ?? null, arguments: call.arguments }
}

/** A name that is nested too deeply to be printed is no name. */
export const parse = (action: string): Call | undefined => Option.getOrUndefined(Option.liftThrowable(read)(action))

function read(action: string): Call | undefined {
  const call = written(action)
  if (!Predicate.isObject(call) || !("name" in call)) return undefined
  const server = [call.server, call.server_name, call.server_label].find(isTrue)
  const inner = typeof call.arguments === "string" ? json(call.arguments) : undefined
  const args = inner === undefined ? call.arguments : inner
  return {
    server: server === undefined ? undefined : str(server),
    name: str(call.name),
    args: isTrue(args) ? args : {},
  }
}

export function wrap(text: string): string {
  const start = head(text, MOST_CHARACTERS)
  const shown = start === text ? text : `${start}\n... (truncated)`
  return `\n<mcp_response>\n\`\`\`result\n${shown}\n\`\`\`\n</mcp_response>\n`
}

export const dumps = (value: Readonly<Record<string, string>>): string => inAscii(toJson(value))
