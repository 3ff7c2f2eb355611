/** `tool`: calls one of the task's tools after the agent's last turn, and compares its result. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as z from "zod"
import { callTool } from "../../core/environment/lease.ts"
import { parseExactly } from "../../core/episode/tool-calls.ts"
import { closedObject } from "../../core/problems.ts"
import { commonFields, type Evaluator } from "../../core/task/evaluators/evaluator.ts"
import { Arguments } from "../../core/task/fields.ts"
import { attempt } from "../../providers/sandboxes/host-paths.ts"
import { asEvaluatorFault } from "./verdicts.ts"

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i

const Path = z
  .string()
  .transform((path) => path.replace(/^\$(?=$|[.[])/, "").replace(/^(?=[^.[])/, "."))
  .refine((path) => /^(\.[^.[\]*]+|\[-?\d+\])*$/.test(path), "must be keys and indexes, such as $.orders[0].status.")
  .transform((path) => path.match(/[^.[\]]+/g) ?? [])

function step(node: unknown, key: string): unknown {
  if (Array.isArray(node)) return /^-?\d+$/.test(key) ? node.at(Number(key)) : undefined
  return Predicate.isObject(node) && Object.hasOwn(node, key) ? node[key] : undefined
}

/** With `partly`, a map may have more keys than are wanted. */
function fits(found: unknown, wanted: unknown, partly: boolean): boolean {
  if (Array.isArray(wanted)) {
    return Array.isArray(found) && found.length === wanted.length && wanted.every((w, at) => fits(found[at], w, partly))
  }
  if (Predicate.isObject(wanted)) {
    const keys = Object.keys(wanted)
    const hasNoMore = Predicate.isObject(found) && (partly || Object.keys(found).length === keys.length)
    return hasNoMore && keys.every((key) => fits(step(found, key), wanted[key], partly))
  }
  // YAML's 1.50, a CSV's cell and a 20-digit id all come as text.
  if (typeof wanted === "string" && typeof found !== "string" && NUMBER.test(wanted)) {
    return typeof found === "number" ? found === Number(wanted) : JSON.stringify(found) === wanted
  }
  return found === wanted
}

function holds(found: unknown, wanted: unknown): boolean {
  if (typeof found === "string") return !Predicate.isObjectOrArray(wanted) && found.includes(String(wanted))
  if (Array.isArray(found)) return found.some((item) => fits(item, wanted, true))
  return Predicate.isObject(wanted) && fits(found, wanted, true)
}

const isBlank = (value: unknown): boolean => ['""', "{}"].includes(JSON.stringify(value))

export const tool = closedObject({
  type: z.literal("tool"),
  ...commonFields,
  tool: z.string().min(1),
  arguments: Arguments,
  path: Path.optional(),
  equals: z.json().optional(),
  contains: z
    .json()
    .refine((value) => !isBlank(value), "is empty, so any result would pass.")
    .optional(),
})
  .refine(({ equals, contains }) => (equals === undefined) !== (contains === undefined), {
    error: "give either this or `contains`.",
    path: ["equals"],
  })
  .transform(({ tool, arguments: args, path, equals, contains, ...common }): Evaluator => {
    const wanted = equals === undefined ? contains : equals

    function compare(text: string) {
      const isText = path === undefined && typeof wanted === "string"
      const whole = isText ? text.trim() : attempt(() => parseExactly(text))
      if (whole === undefined) return { score: 0, reason: `${tool} gave no JSON: ${text}` }
      const found = (path ?? []).reduce(step, whole)
      const passes = equals === undefined ? holds(found, wanted) : fits(found, wanted, false)
      if (passes) return { score: 1, reason: "the result is right" }
      const got = attempt(() => JSON.stringify(found)) ?? `nothing at that path of ${text}`
      return {
        score: 0,
        reason: `expected ${JSON.stringify(wanted)}${equals === undefined ? " in it" : ""}, got ${got}`,
      }
    }

    return {
      ...common,
      beforeAgent: (lease) => Effect.asVoid(Effect.mapError(lease.findTool(tool), asEvaluatorFault)),
      judge: ({ lease }) =>
        callTool(lease, tool, args).pipe(
          Effect.map(({ text, isError }) =>
            isError ? { score: 0, reason: `${tool} failed: ${text}` } : compare(text),
          ),
          Effect.mapError(asEvaluatorFault),
        ),
    }
  })
