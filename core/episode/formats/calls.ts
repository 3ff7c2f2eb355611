/** What the syntaxes share in reading calls. */
import * as Predicate from "effect/Predicate"
import { parseExactly } from "../tool-calls.ts"
import type { Parsed } from "./format.ts"

export type Call = Parsed["calls"][number]

export const malformed = (text: string): Call => ({ name: "", arguments: text.trim() })

/** Arguments that are text are taken for JSON. If they are not, the agent is told when the call is answered. */
export const callOf = (name: string, args: unknown): Call => ({
  name,
  arguments: typeof args === "string" ? args : JSON.stringify(args ?? {}),
})

export function readObject(text: string): Record<string, unknown> | undefined {
  try {
    const value = parseExactly(text)
    return Predicate.isObject(value) ? value : undefined
  } catch {
    return undefined
  }
}

/** What `parseExactly` gives for an integer that a float would round. */
export const isLargeInteger = (value: unknown): boolean => Reflect.get(JSON, "isRawJSON")(value)

export const isName = (value: unknown): value is string => typeof value === "string" && value !== ""

interface Tags {
  readonly open: string
  readonly close: string
  /** Where the tag is that closes the call which this text starts with, if not the first. */
  readonly closesAt?: (text: string) => number | undefined
  readonly read: (body: string) => Call | undefined
}

/** Calls between tags, and the text around them. */
export function splitCalls(text: string, { open, close, closesAt, read }: Tags): Parsed {
  const calls: Array<Call> = []
  let content = ""
  let rest = text
  for (let start = rest.indexOf(open); start >= 0; start = rest.indexOf(open)) {
    content += rest.slice(0, start)
    rest = rest.slice(start + open.length)
    const end = (closesAt ? closesAt(rest) : rest.indexOf(close)) ?? -1
    const body = end < 0 ? rest : rest.slice(0, end)
    calls.push((end < 0 ? undefined : read(body.trim())) ?? malformed(body))
    rest = end < 0 ? "" : rest.slice(end + close.length)
  }
  return { content: (content + rest).trim(), calls }
}

/** For the formats in which a call ends the turn. */
export function onlyCall({ calls }: Parsed): Call | undefined {
  if (calls.length > 1) throw new Error("this format has one call in a turn")
  return calls[0]
}
