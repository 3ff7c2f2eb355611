/** In `cleanup_args`, `$name` is that argument of the agent's call, and `$return -> get(content)` part of its reply. */
import * as Predicate from "effect/Predicate"
import { parseExactly } from "../../../core/episode/tool-calls.ts"
import { parseSteps } from "../../rewards/chain/steps.ts"

interface Call {
  readonly args: Readonly<Record<string, unknown>>
  readonly reply: unknown
}

function entryOf(value: unknown, key: string): unknown {
  if (Predicate.isObjectOrArray(value) && Object.hasOwn(value, key)) return Reflect.get(value, key)
  throw new Error(`there is no "${key}".`)
}

const steps = new Map<string, (value: unknown, key: string) => unknown>([
  ["get", entryOf],
  ["array", (value, at) => entryOf(value, String(Number(at) + (Number(at) < 0 ? Object(value).length : 0)))],
  ["json", (value) => parseExactly(String(value))],
])

/** It throws for what is wrongly written, and the function that it gives throws for a call that lacks a part. */
export function compile(written: unknown): (call: Call) => unknown {
  if (Predicate.isObjectOrArray(written)) {
    const parts = Object.entries(written).map(([key, item]) => [key, compile(item)] as const)
    if (Array.isArray(written)) return (call) => parts.map(([, part]) => part(call))
    return (call) => Object.fromEntries(parts.map(([key, part]) => [key, part(call)]))
  }
  if (typeof written !== "string" || !written.includes("$")) return () => written
  if (!written.trim().startsWith("$")) throw new Error(`in "${written}", $ must come first.`)
  const [source, ...rest] = parseSteps(written)
  const chain = rest.map(({ name, args }) => {
    const step = steps.get(name.toLowerCase())
    if (!step) throw new Error(`in "${written}", "${name}" is none of get, array and json.`)
    return (value: unknown) => step(value, args.join(","))
  })
  const name = source?.name.slice(1) ?? ""
  return ({ args, reply }) =>
    chain.reduce((value, step) => step(value), name === "return" ? reply : entryOf(args, name))
}
