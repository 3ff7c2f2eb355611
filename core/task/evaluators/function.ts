/** Scores with a function of the task's own. */

import * as Effect from "effect/Effect"
import * as z from "zod"
import { callFunction } from "../../environment/task-context.ts"
import { Fault } from "../../errors.ts"
import { closedObject } from "../../problems.ts"
import { Arguments, functionOf } from "../fields.ts"
import type { EvaluatorContext, EvaluatorFunction } from "../functions.ts"
import { ownCopy } from "../own-copy.ts"
import { spelt } from "../terms/conduct.ts"
import { commonFields, type Evaluator, type Judgement, type Work } from "./evaluator.ts"

const Value = z.union([z.boolean().transform(Number), z.number().min(0).max(1)])

const Returned = z.union([
  Value.transform((score) => ({ score, reason: "", reward: score })),
  z
    .object({ score: Value, reason: z.string().default(""), reward: z.number().optional() })
    .transform(({ score, reason, reward = score }) => ({ score, reason, reward })),
])

export const callEvaluator = <A>(
  { lease, answer, turns, messages, stepRewards }: Work,
  run: (context: EvaluatorContext) => A | Promise<A>,
) =>
  callFunction(lease, "evaluator", (context) =>
    run(Object.assign(context, { answer, turns: turns.map(spelt), messages, stepRewards })),
  )

export const function_ = closedObject({
  type: z.literal("function"),
  ...commonFields,
  run: functionOf<EvaluatorFunction>(),
  arguments: Arguments,
  failureReward: z.number().default(0),
}).transform(
  ({ run, arguments: args, failureReward, ...common }): Evaluator => ({
    ...common,
    // Where a wrong answer earns less than 0, breaking the function would otherwise pay.
    terms: (_, { reward }) =>
      reward === undefined && failureReward !== 0
        ? [{ term: common.name ?? common.type, amount: failureReward, reason: "it gave no score" }]
        : [],
    judge: (work) =>
      callEvaluator(work, (context) => run(context, ownCopy(args))).pipe(
        Effect.flatMap((returned): Effect.Effect<Judgement, Fault> => {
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
