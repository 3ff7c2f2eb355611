/** `math`: whether the answer is mathematically equal to a reference, as math-verify judges it. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { closedObject } from "../../../core/problems.ts"
import { notify } from "../../../core/progress.ts"
import { commonFields, type Evaluator } from "../../../core/task/evaluators/evaluator.ts"
import { Seconds } from "../../../core/task/fields.ts"
import type { Commons } from "../../../core/tools/commons.ts"
import { Extract, extractFrom, nothingIn } from "../extract.ts"
import { mismatch, RIGHT } from "../verdicts.ts"
import { boxedAnswer } from "./boxes.ts"
import { Formulas } from "./formulas.ts"
import { plainlyEqual } from "./plain.ts"
import { askMathVerify, installMathVerify } from "./workers.ts"

/** In characters. Some of math-verify's patterns take more than linear time. */
const LONGEST = 2000
const MOST_WARNINGS = 5

const warnOf = Effect.fnUntraced(function* (commons: Commons["Service"], reference: string) {
  const told = yield* commons.shared(
    "math warnings",
    Effect.sync(() => new Set<string>()),
  )
  if (told.has(reference) || told.size >= MOST_WARNINGS) return
  const more = told.add(reference).size === MOST_WARNINGS ? " Further ones are named only in their verdicts." : ""
  yield* notify(`Warning: math-verify cannot read the reference "${reference}", so it is compared as text.${more}`)
})

const Equals = Formulas.transform((all) => all.map((text) => (boxedAnswer(text) ?? text).trim()).filter(Boolean))
  .refine((all) => all.length > 0, "is empty, so no answer could pass.")
  .refine(
    (all) => all.every(({ length }) => length <= LONGEST),
    `has over ${LONGEST} characters. Give only the result.`,
  )

export const math = closedObject({
  type: z.literal("math"),
  ...commonFields,
  seconds: Seconds.default(10),
  equals: Equals,
  extract: Extract.default("boxed"),
  python: z.string().min(1).optional(),
}).transform(
  ({ equals, extract, python, ...common }): Evaluator => ({
    ...common,
    references: equals,
    prepare: python ? undefined : installMathVerify,
    judge: Effect.fnUntraced(function* (work) {
      const part = extract === "boxed" ? work.answer : extractFrom(work.answer, extract)
      const answer = part && (boxedAnswer(part) ?? (extract === "boxed" ? undefined : part))
      if (!answer) return nothingIn(extract)
      if (answer.length > LONGEST) return { score: 0, reason: `the answer has over ${LONGEST} characters` }
      if (equals.some((reference) => plainlyEqual(reference, answer))) return RIGHT

      let note = ""
      for (const reference of equals.filter((reference) => plainlyEqual(reference, answer) === undefined)) {
        const { commons } = work.lease
        const reply = yield* askMathVerify(commons, python, { reference, answer, seconds: common.seconds })
        if (reply.asText) yield* warnOf(commons, reference)
        if (reply.equal) return RIGHT
        if (reply.asText) note = " (compared as text, since math-verify cannot read the reference)"
        if (reply.gaveUp) note = ` (it could not be worked out within ${common.seconds} s)`
      }
      return { score: 0, reason: mismatch(equals, answer) + note }
    }),
  }),
)
