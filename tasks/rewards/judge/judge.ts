/** `judge`: a language model says whether the answer agrees with a reference, or which criteria of a rubric it meets. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { closedObject } from "../../../core/problems.ts"
import { commonFields, type Evaluator, type Judgement, type Work } from "../../../core/task/evaluators/evaluator.ts"
import { Arguments, Count, Seconds, Text } from "../../../core/task/fields.ts"
import { cacheFields, cacheFiles, openCache } from "../../tools/search/cache.ts"
import { serviceFields } from "../../tools/services/service.ts"
import { Extract, extractFrom, nothingIn } from "../extract.ts"
import { match, References } from "../match.ts"
import { asEvaluatorFault } from "../verdicts.ts"
import { type Address, addressFields, addressOf } from "./address.ts"
import { briefFor } from "./brief.ts"
import { hear } from "./hearing.ts"

const Filled = Text.refine((text) => text.trim(), "is empty.")

const Criterion = z.union([
  Filled.transform((criterion) => ({ criterion, weight: 1 })),
  closedObject({ criterion: Filled, weight: z.number().positive().default(1) }),
])

const Options = closedObject({
  type: z.literal("judge"),
  ...commonFields,
  seconds: Seconds.default(300),
  question: Filled,
  equals: References.transform((all) => all.filter((text) => text.trim()))
    .refine((all) => all.length > 0, "is empty, so no answer could pass.")
    .optional(),
  rubric: z.array(Criterion).min(1).max(50).optional(),
  extract: Extract.default("whole"),
  ask: z.boolean().default(true),
  characters: Count.default(20_000),
  ...addressFields,
  maxTokens: Count.default(4096),
  parameters: Arguments,
  ...serviceFields(16),
  ...cacheFields,
})
  .refine(({ equals, rubric }) => equals || rubric, { path: ["equals"], error: "is missing. Give it, or a `rubric`." })
  .refine(({ ask, rubric }) => ask || !rubric, { path: ["ask"], error: "must be true with a `rubric`." })

/** Equal answers share one verdict, so that a judge's whims do not rank them. The wait is off the clock. */
const verdictOn = Effect.fnUntraced(function* (
  answer: string,
  options: z.output<typeof Options> & Address,
  { commons, task }: Work["lease"],
) {
  const { url, model, maxTokens, parameters, rubric } = options
  const brief = briefFor(options)
  const cached = yield* openCache(options, { commons, folder: task.origin.folder })
  const { text } = yield* cached(
    ["judge", url, model, maxTokens, parameters, rubric, brief.messages(answer)],
    Effect.map(hear(options, commons, brief, answer), (verdict) => ({ text: JSON.stringify(verdict) })),
  )
  return JSON.parse(text) as Judgement
}, Effect.mapError(asEvaluatorFault))

export const judge = Options.transform((options): Evaluator => {
  const { type, name, weight, seconds, equals, extract, characters } = options
  if (!options.ask) return match.parse({ type: "match", name, weight, equals, extract })
  const { address, problems } = addressOf(options)
  return {
    ...{ type, name, weight, seconds },
    references: equals,
    secrets: address.apiKey ? [address.apiKey] : [],
    hidden: cacheFiles(options),
    check: () => problems,
    judge({ answer, lease }) {
      const given = extractFrom(answer, extract)
      if (given === undefined) return Effect.succeed(nothingIn(extract))
      if (given === "") return Effect.succeed({ score: 0, reason: "the answer is empty" })
      // Cutting it could hide a second guess.
      if (given.length > characters)
        return Effect.succeed({ score: 0, reason: `the answer has over ${characters} characters` })
      return verdictOn(given, { ...options, ...address }, lease)
    },
  }
})
