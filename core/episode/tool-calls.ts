/** Answers one tool call. Whatever the agent got wrong comes back as text, so that the episode is still scored. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type { Lease } from "../environment/lease.ts"
import { withinTime } from "../environment/stopwatch.ts"
import type { Fault } from "../errors.ts"
import type { ToolResult } from "../task/functions.ts"
import { isRounded } from "../task/rows.ts"
import type { ToolCall } from "./messages.ts"

export interface Answered extends ToolResult {
  /** What the call took, less any wait in a queue or for a rate limit. */
  readonly seconds: number
  readonly handsIn?: boolean
}

export const OUT_OF_TIME = "The call ran out of time."

export const JSON_ADVICE = "Write one JSON object with a name and arguments."

const refuse = (text: string): Effect.Effect<Answered> => Effect.succeed({ text, isError: true, seconds: 0 })

/** `position` is the call's place in its turn, and `seconds` the time that it may take. */
export function answerCall(
  lease: Lease,
  { function: call }: ToolCall,
  position: number,
  seconds: number,
  advice = JSON_ADVICE,
): Effect.Effect<Answered, Fault> {
  const { callsPerTurn } = lease.spec.limits
  if (position >= callsPerTurn) return refuse(`Not run: a turn may make ${callsPerTurn} calls at most.`)
  if (call.name === "") return refuse(`Malformed call. ${advice}`)
  const tool = lease.tools.get(call.name)
  if (!tool) return refuse(`Unknown tool "${call.name}". The tools are: ${[...lease.tools.keys()].join(", ")}.`)
  const args = parseArguments(call.arguments)
  if (!args) return refuse("Malformed call. The arguments must be a JSON object.")
  return Effect.map(Effect.andThen(tool.turn, withinTime(seconds, tool.call(args))), ({ result, seconds }) => ({
    ...Option.getOrElse(result, () => ({ text: OUT_OF_TIME, isError: true })),
    seconds,
  }))
}

/** An integer that a float would round, such as an id, keeps its digits when the result is written as JSON again. */
export const parseExactly = (text: string): unknown => JSON.parse(text, LONG_NUMBER.test(text) ? keepDigits : undefined)

/** Every integer with fewer digits is a float exactly, and a reviver is slow. */
const LONG_NUMBER = /\d{16}/

const keepDigits = (key: string, value: unknown, context?: { readonly source?: string }) =>
  key !== "" && isRounded(value, context?.source) ? Reflect.get(JSON, "rawJSON")(context?.source ?? "") : value

export function parseArguments(text: string): Record<string, unknown> | undefined {
  try {
    const args = parseExactly(text.trim() || "{}")
    return Predicate.isObject(args) ? args : undefined
  } catch {
    return undefined
  }
}

export const shorten = (text: string, most: number): string => shortenAll([text], most).join("")

/** Keeps both ends of the texts, read as one: a listing's point is at its start, and a failure's at its end. */
export function shortenAll(texts: ReadonlyArray<string>, most: number): ReadonlyArray<string> {
  const length = texts.reduce((sum, text) => sum + text.length, 0)
  if (length <= most) return texts
  // Where the cut starts and ends, counted from the start of the next text.
  let [from, to] = [Math.ceil(most / 2), length - Math.floor(most / 2)]
  return texts.map((text) => {
    const note = from >= 0 && from < text.length ? `\n[${length - most} characters left out]\n` : ""
    const kept = text.slice(0, Math.max(0, from)) + note + text.slice(Math.max(0, to))
    from -= text.length
    to -= text.length
    return kept.toWellFormed()
  })
}
