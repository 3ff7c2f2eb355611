/** The calls that a person asks `try` for, on standard input. */
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import type { Lease } from "../../core/environment/lease.ts"
import { parseArguments } from "../../core/episode/tool-calls.ts"
import { BadInput } from "../../core/errors.ts"
import { suggest } from "../../core/problems.ts"
import type { Attempt } from "./trial.ts"

export function toolNamed({ tools }: Lease, name: string | undefined): Effect.Effect<string, BadInput> {
  const names = [...tools.keys()]
  const chosen = name ?? (names.length === 1 ? names[0] : undefined)
  if (chosen !== undefined && tools.has(chosen)) return Effect.succeed(chosen)
  if (names.length === 0) return new BadInput({ message: "It has no MCP tool. Give it an action." })
  const why = name ? `there is no tool "${name}".${suggest(name, names)}` : `choose one of ${names.join(", ")}.`
  return new BadInput({ message: `--tool: ${why}` })
}

/** `{…}` or `NAME {…}` calls an MCP tool. Any other line is an action: as it is, or in JSON's quotes. */
export function attemptOn(line: string, lease: Lease, tool: string | undefined): Effect.Effect<Attempt, BadInput> {
  const [first = ""] = line.split(" ", 1)
  const named = lease.tools.has(first) ? first : undefined
  const args = parseArguments(line.slice(named?.length))
  if (args) return Effect.map(toolNamed(lease, named ?? tool), (tool) => ({ tool, args }))
  const quoted = Option.filter(Option.liftThrowable(JSON.parse)(line), Predicate.isString)
  return Effect.succeed({ action: Option.getOrElse(quoted, () => line) })
}

/** Unless told to wait, it takes an input that stays silent for none: many callers leave a pipe open. */
export const inputLines = Effect.fnUntraced(function* (wait: boolean) {
  if (!wait && process.stdin.isTTY) return Stream.empty
  const lines = createInterface({ input: process.stdin, crlfDelay: Number.POSITIVE_INFINITY })[Symbol.asyncIterator]()
  const next = Effect.promise(() => lines.next())
  const first = yield* wait ? Effect.asSome(next) : Effect.timeoutOption(next, "1 second")
  if (Option.isNone(first)) return Stream.empty
  return Stream.concat(Stream.succeed(first.value), Stream.fromEffectRepeat(next)).pipe(
    Stream.takeWhile(({ done }) => !done),
    Stream.map(({ value }) => value ?? ""),
    Stream.filter((line) => line.trim() !== ""),
  )
})
