/** What each value at a chain's end is held against. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Threw } from "../../../core/environment/task-context.ts"
import type { Fault } from "../../../core/errors.ts"
import type { Problem } from "../../../core/problems.ts"
import type { Evaluator, Judgement, Work } from "../../../core/task/evaluators/evaluator.ts"
import { judgeBy } from "./judges.ts"
import type { Leaf } from "./steps.ts"
import { dumps, equal, isSubstring, order } from "./values.ts"

export interface Reference {
  readonly value: unknown
  readonly op_args: unknown
}

interface Test extends Pick<Evaluator, "secrets" | "check"> {
  test(leaf: Leaf, work: Work): Effect.Effect<Judgement, Fault | Threw>
}

/** Gives a problem for a reference that every answer would pass, or none. */
export type Operator = (reference: Reference) => Test | Problem

function comparison(
  relation: string,
  holds: (given: unknown, value: unknown) => boolean,
  flaw: (value: unknown) => string | false = () => false,
): Operator {
  return ({ value }) => {
    const message = flaw(value)
    if (message) return { path: ["value"], message }
    return {
      test: ({ value: given }) =>
        Effect.sync(() =>
          holds(given, value)
            ? { score: 1, reason: "" }
            : { score: 0, reason: `expected ${relation}${JSON.stringify(value)}, got ${dumps(given)}` },
        ),
    }
  }
}

const ordering = (relation: string, holds: (order: number) => boolean) =>
  comparison(
    relation,
    (given, value) => holds(order(given, value)),
    (value) => (value === null || Predicate.isObject(value)) && "must be a number, text or a list, to have an order.",
  )

export const operators: Readonly<Record<string, Operator>> = {
  "": comparison("", () => true),
  "=": comparison("", equal),
  "<": ordering("less than ", (order) => order < 0),
  "<=": ordering("at most ", (order) => order <= 0),
  ">": ordering("more than ", (order) => order > 0),
  ">=": ordering("at least ", (order) => order >= 0),
  in: comparison(
    "something in ",
    // Empty text is in every text, so saying nothing would pass.
    (given, value) =>
      Array.isArray(value) ? value.some((item) => equal(given, item)) : given !== "" && isSubstring(given, value),
    (value) =>
      !((Array.isArray(value) || typeof value === "string") && value.length > 0) &&
      "must be a list or text, and not empty.",
  ),
  contain: comparison(
    "something that contains ",
    (given, value) => (Array.isArray(given) ? given.some((item) => equal(item, value)) : isSubstring(value, given)),
    (value) => value === "" && "is empty, so any text would pass.",
  ),
  "google_search.llm_as_a_judge": judgeBy("gpt-4.1"),
  "deepresearch.hle_llm_as_a_judge": judgeBy("o3-mini-2025-01-31"),
  "playwright.is_dict_equal": comparison("", equal, (value) => !Predicate.isObject(value) && "must be a map."),
}
