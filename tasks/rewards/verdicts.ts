/** What several evaluators say alike. */
import { Fault } from "../../core/errors.ts"
import type { Judgement } from "../../core/task/evaluators/evaluator.ts"

export const RIGHT: Judgement = { score: 1, reason: "the answer is right" }

/** The reason for a wrong answer. */
export const mismatch = (references: ReadonlyArray<string>, given: string): string =>
  `expected ${references.map((each) => JSON.stringify(each)).join(" or ")}, got ${JSON.stringify(given)}`

/** A sandbox, a tool or a service that fails while it scores is the evaluator's fault. */
export const asEvaluatorFault = ({ message }: Fault): Fault => new Fault({ by: "evaluator", message })
