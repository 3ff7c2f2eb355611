/**
 * Gemma 4. Arguments are like JSON, but keys are bare and a token quotes text, which has no escapes. Results stand
 * inside the model's turn: it stops on the token that opens the first, and goes on after the last.
 */
import * as Predicate from "effect/Predicate"
import { toJson } from "../python-text.ts"
import { type Call, callOf, isLargeInteger, malformed, readObject, splitCalls } from "./calls.ts"
import type { Frame } from "./frame.ts"
import type { Syntax } from "./syntax.ts"

const pair = (name: string) => [`<|${name}>`, `<${name}|>`] as const

export const GEMMA4_TOKENS = ['<|"|>', ...["turn", "channel", "tool", "tool_call", "tool_response"].flatMap(pair)]

const CALL = /^call:([^\s{]+)\s*(\{.*)$/s
const KEY = /(?<=[{,])([^{}[\],:]+):/g
const BARE = /^[^\s{}[\],:"](?:[^{}[\],:"]*[^\s{}[\],:"])?$/

const quoteKeys = (text: string) => text.replace(KEY, (_, key: string) => `${JSON.stringify(key.trim())}:`)

export function gemma4Syntax(frame: Frame): Syntax {
  const { seal, unseal } = frame.vocabulary
  const tags = (name: string) => ({ open: seal(pair(name)[0]), close: seal(pair(name)[1]) })
  const [QUOTE, channel, call, response] = [seal('<|"|>'), tags("channel"), tags("tool_call"), tags("tool_response")]

  function readCall(body: string): Call | undefined {
    const [, name, args = ""] = CALL.exec(body) ?? []
    const pieces = args.split(QUOTE).map(unseal)
    const isLeftOpen = body.includes(call.open) || pieces.length % 2 === 0
    if (!name || isLeftOpen || pieces.some((piece, at) => at % 2 === 0 && piece.includes('"'))) return undefined
    const json = pieces.map((piece, at) => (at % 2 === 0 ? quoteKeys(piece) : JSON.stringify(piece)))
    const parsed = readObject(json.join(""))
    return parsed && callOf(name, parsed)
  }

  function writeValue(value: unknown): string {
    if (typeof value === "string") return QUOTE + value + QUOTE
    if (Array.isArray(value)) return `[${value.map(writeValue).join(",")}]`
    if (!Predicate.isObject(value) || isLargeInteger(value)) return toJson(value)
    const sorted = Object.keys(value).sort(
      (a, b) => Number(a.toLowerCase() > b.toLowerCase()) - Number(a.toLowerCase() < b.toLowerCase()),
    )
    return `{${sorted.map((key) => `${BARE.test(key) ? key : writeValue(key)}:${writeValue(value[key])}`).join(",")}}`
  }

  return {
    delimiters: GEMMA4_TOKENS,
    stops: [...frame.stops, response.open, seal("<eos>")],
    advice: "Write call:NAME{key:value}, with bare keys, and with text between string delimiters.",
    inChannels: true,

    read(text, stop) {
      const [before = "", ...opened] = text.split(channel.open)
      // A call that is only thought about is not made.
      const thoughts = opened.map((piece) => piece.split(channel.close))
      const said = [before, ...thoughts.flatMap((parts) => parts.slice(1))].join("")
      const { content, calls } = splitCalls(said, { ...call, read: readCall })
      const reasoning = thoughts
        .map(([thought = ""]) => thought.replace(/^thought\b/, "").trim())
        .filter(Boolean)
        .join("\n")
      const awaitsNothing = stop === response.open && calls.length === 0
      return awaitsNothing ? { content: "", reasoning, calls: [malformed(content)] } : { content, reasoning, calls }
    },

    write({ content, reasoning, calls }) {
      const thought = reasoning ? `${channel.open}thought\n${reasoning}\n${channel.close}` : ""
      const written = calls.map(
        ({ name, arguments: args }) => `${call.open}call:${name}${writeValue(readObject(args) ?? {})}${call.close}`,
      )
      return thought + content + written.join("") + (calls.length > 0 ? response.open : frame.endOfTurn)
    },

    observe(results, stop, calls) {
      const written = results.map(
        (value, at) =>
          `${response.open}response:${calls[at]?.name || "unknown"}${writeValue({ value })}${response.close}`,
      )
      return written.join("").slice(stop === response.open ? stop.length : 0)
    },
  }
}
