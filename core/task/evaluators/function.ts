/** Scores with a function of the task's own. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { callFunction } from "../../environment/task-context.ts"
import { Fault } from "../../errors.ts"
import { closedObject } from "../../problems.ts"
import { functionOf } from "../fields.ts"
import type { EvaluatorFunction } from "../functions.ts"
import { commonFields, type Evaluator } from "./evaluator.ts"

const Value = z.union([z.boolean().transform(Number), z.number().min(0).max(1)])

const Returned = z.union([
  Value.transform((score) => ({ score, reason: "" })),
  z.object({ score: Value, reason: z.string().default("") }),
])

export const function_ = closedObject({
  type: z.literal("function"),
  ...commonFields,
  run: functionOf<EvaluatorFunction>(),
}).transform(
  ({ run, ...common }): Evaluator => ({
    ...common,
    judge: ({ lease, answer, messages, stepRewards = [] }) =>
      callFunction(lease, "evaluator", (context) => run({ ...context, answer, messages, stepRewards })).pipe(
        Effect.flatMap((returned) => {
          const parsed = Returned.safeParse(returned)
          if (parsed.success) return Effect.succeed(parsed.data)
          const shown = typeof returned === "object" ? JSON.stringify(returned) : String(returned) || '""'
          // The agent can bring these about, as with `state.heard && …` or 0 / 0, and must not escape a score by it.
          if (!(typeof returned === "object" ? returned?.score : returned)) {
            return Effect.succeed({ score: 0, reason: `gave no score: it returned ${shown}` })
          }
          const message = `An evaluator returned ${shown}, not true, false or a number from 0 to 1.`
          return Effect.fail(new Fault({ by: "evaluator", message }))
        }),
        Effect.catchTag("Threw", ({ message }) => Effect.succeed({ score: 0, reason: `threw: ${message}` })),
      ),
  }),
)
