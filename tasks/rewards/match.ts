/** `match`: exact match after SQuAD's normalising, as question answering is scored; or the F1 of the words. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { closedObject } from "../../core/problems.ts"
import { commonFields, type Evaluator } from "../../core/task/evaluators/evaluator.ts"
import { Text } from "../../core/task/fields.ts"
import { Extract, extractFrom, nothingIn } from "./extract.ts"
import { mismatch, RIGHT } from "./verdicts.ts"

export const oneOrMore = <Input>(one: z.ZodType<string, Input>) =>
  z.union([one.transform((text) => [text]), z.array(one).min(1)], {
    error: (issue) => (issue.input === undefined ? "is missing." : "must be text, or a list of texts."),
  })

export const References = oneOrMore(Text)

const ASCII_PUNCTUATION = /[!-/:-@[-`{-~]/g
/** Python's `\b` knows the letters of every script. */
const ARTICLES = /(?<![\p{L}\p{N}])(?:an?|the)(?![\p{L}\p{N}])/gu

export const wordsOf = (text: string): Array<string> =>
  text.toLowerCase().replace(ASCII_PUNCTUATION, "").replace(ARTICLES, " ").split(/\s+/).filter(Boolean)

/** A reference such as "A" or "?" has no words left, and saying nothing must not match it. */
export function matches(given: string, reference: string): boolean {
  const spelt = (text: string) => wordsOf(text).join(" ") || text.trim().toLowerCase()
  return given.trim() !== "" && spelt(given) === spelt(reference)
}

function wordF1(given: string, reference: string): number {
  const [said, wanted] = [wordsOf(given), wordsOf(reference)]
  const counts = Map.groupBy(wanted, (word) => word)
  const common = said.filter((word) => counts.get(word)?.pop()).length
  return common === 0 ? Number(matches(given, reference)) : (2 * common) / (said.length + wanted.length)
}

export const match = closedObject({
  type: z.literal("match"),
  ...commonFields,
  equals: References.refine((all) => all.some((text) => text.trim()), "is empty, so no answer could pass."),
  extract: Extract.default("whole"),
  compare: z.enum(["exact", "f1"]).default("exact"),
}).transform(
  ({ equals, extract, compare, ...common }): Evaluator => ({
    ...common,
    references: equals,
    judge: ({ answer }) =>
      Effect.sync(() => {
        const given = extractFrom(answer, extract)
        if (given === undefined) return nothingIn(extract)
        const scores = equals.map((each) => (compare === "f1" ? wordF1(given, each) : Number(matches(given, each))))
        const score = Math.max(...scores)
        return score === 1 ? RIGHT : { score, reason: mismatch(equals, given) }
      }),
  }),
)
