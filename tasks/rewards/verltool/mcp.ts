/** `mcp_static` and `mcp_dynamic`: the answer against a fixed target, or against what the task's tools say. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as z from "zod"
import { callTool, type Lease } from "../../../core/environment/lease.ts"
import { withinTime } from "../../../core/environment/stopwatch.ts"
import { str } from "../../../core/episode/python-text.ts"
import { Fault } from "../../../core/errors.ts"
import type { Work } from "../../../core/task/evaluators/evaluator.ts"
import { attempt } from "../../../providers/sandboxes/host-paths.ts"
import { readAs } from "../../rows/row-format.ts"
import { OWN_TOOL } from "../../tools/mcp-interface/peers.ts"
import { dumps, loads } from "../chain/values.ts"
import { answersIn, byText, Figure, rowScorer, type Scorer, said, verdictOn } from "./row-scorer.ts"

const NUMBER = /[-+]?\d*\.?\d+(?:e[-+]?\d+)?/gi

function lastNumber(text: string): number {
  const joined = text.replace(/(?<=\d),(?=\d{3}(?!\d))/g, "")
  return Number(joined.match(NUMBER)?.at(-1))
}

/** In lower case, with single spaces and no punctuation at either end. */
function plainly(text: string): string {
  const letters = [...text.toLowerCase().replace(/\s+/g, " ")]
  const counts = (letter: string) => !" .,:;!?".includes(letter)
  return letters.slice(Math.max(0, letters.findIndex(counts)), letters.findLastIndex(counts) + 1).join("")
}

function answerOf(work: Work): string {
  const text = answersIn(said(work)).at(-1) ?? work.answer
  const value = attempt(() => loads(text))
  if (!Predicate.isObject(value)) return typeof value === "string" ? value : text
  const key = ["result", "answer", "final_answer"].find((name) => name in value)
  const inner = key === undefined ? value : value[key]
  return Predicate.isObjectOrArray(inner) ? dumps(inner) : str(typeof inner === "bigint" ? String(inner) : inner)
}

const agrees = (given: string, target: string, tolerance: number): boolean =>
  Math.abs(lastNumber(given) - lastNumber(target)) <= tolerance ||
  (plainly(given) !== "" && plainly(given) === plainly(target))

const byTarget = (truth: unknown, tolerance: number): Scorer =>
  byText(truth, answerOf, (given, target) => agrees(given, target, tolerance))

const fields = { tolerance: Figure.default(1e-4) }

export const mcpStatic = rowScorer("mcp_static", fields, ({ tolerance }, { row, extra, truth }) =>
  byTarget(truth ?? extra.target_answer ?? row.target_answer ?? row.answer, tolerance),
)

/** Parquet gives every call the keys of all, with nulls. */
const Calls = z.object({
  validation_calls: z
    .array(
      z.object({
        server: z.string().min(1),
        name: z.string().min(1),
        arguments: z
          .record(z.string(), z.unknown())
          .nullish()
          .transform((all) => Object.fromEntries(Object.entries(all ?? {}).filter(([, value]) => value !== null))),
      }),
    )
    .nullish(),
})

type Call = NonNullable<z.output<typeof Calls>["validation_calls"]>[number]

const validate = Effect.fnUntraced(function* (lease: Lease, call: Call, seconds: number) {
  const { server, name, arguments: args } = call
  const calling = lease.builtins.some(({ tools }) => tools.some(({ name }) => name === OWN_TOOL))
    ? callTool(lease, OWN_TOOL, call)
    : callTool(lease, lease.tools.has(`${server}__${name}`) ? `${server}__${name}` : name, args)
  const { result } = yield* withinTime(seconds, calling)
  const { text, isError } = result._tag === "Some" ? result.value : { text: "it ran out of time", isError: true }
  if (!isError && text.trim()) return text
  const message = `The validation call ${name} of ${server} gave no target: ${text || "it said nothing"}`
  return yield* new Fault({ by: "evaluator", message })
})

/** What an answer about weather alerts may say in place of the whole target. */
function alertsIn(target: string): Array<string> {
  const events = target
    .split("\n")
    .flatMap((line) => (/^event:/i.test(line) ? plainly(line.slice("event:".length)) : []))
  const none = ["no active alerts", "no alerts", "no active weather alerts", "no weather alerts"]
  return [...events.filter(Boolean), ...(/no active alerts/i.test(target) ? none : [])]
}

/** By each lease's `state`, and kept out of it, since the task's tools see that. */
const targets = new WeakMap<object, Map<string, string>>()

export const mcpDynamic = rowScorer("mcp_dynamic", fields, ({ tolerance }, { row, extra, truth }, seconds = 60) => {
  const calls = readAs(Calls, { validation_calls: row.validation_calls ?? extra.validation_calls }).validation_calls
  if (!calls?.length) return byTarget(truth, tolerance)
  const key = JSON.stringify(calls)
  return {
    // So that the agent can neither set the target nor bring a fault about.
    beforeAgent: Effect.fnUntraced(function* (lease) {
      const texts = yield* Effect.forEach(calls, (call) => validate(lease, call, seconds))
      targets.set(lease.state, new Map(targets.get(lease.state)).set(key, texts.join("\n")))
    }),
    judge: (work) =>
      Effect.sync(() => {
        const [given, target = ""] = [answerOf(work), targets.get(work.lease.state)?.get(key)]
        const isRight =
          agrees(given, target, tolerance) || alertsIn(target).some((words) => plainly(given).includes(words))
        return verdictOn(given, [target], isRight)
      }),
  }
})
