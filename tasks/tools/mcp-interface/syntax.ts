/** VerlTool's way to write a call to an MCP server, and what it answers. */
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { str, strip, toJson } from "../../../core/episode/python-text.ts"
import { parseExactly } from "../../../core/episode/tool-calls.ts"

export interface Call {
  readonly server: string | undefined
  readonly name: string
  readonly args: unknown
}

export const USAGE = 'You can call remote MCP tools using <tool_call>{"name":..., "arguments":{...}}</tool_call>.'

const [OPEN, CLOSE] = ["<tool_call>", "</tool_call>"]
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
  const start = action.indexOf(OPEN)
  const end = start < 0 ? -1 : action.indexOf(CLOSE, start)
  if (end >= 0) return json(strip(action.slice(start + OPEN.length, end)))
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
  // Python counts code points, each of which is at most two units.
  const letters = [...text.slice(0, 2 * MOST_CHARACTERS + 2)]
  const shown =
    letters.length > MOST_CHARACTERS ? `${letters.slice(0, MOST_CHARACTERS).join("")}\n... (truncated)` : text
  return `\n<mcp_response>\n\`\`\`result\n${shown}\n\`\`\`\n</mcp_response>\n`
}

/** `json.dumps`, which writes only ASCII. */
export const dumps = (value: Readonly<Record<string, string>>): string =>
  toJson(value).replace(/[\u007f-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
