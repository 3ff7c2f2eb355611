/** What VerlTool's reward managers share: each is an evaluator that reads its reference from the task's row. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as z from "zod"
import type { Term } from "../../../core/episode/episode.ts"
import { describe } from "../../../core/errors.ts"
import { closedObject, parseOptions, problemsOf } from "../../../core/problems.ts"
import { commonFields, type Evaluator, type Judgement, type Work } from "../../../core/task/evaluators/evaluator.ts"
import { Seconds } from "../../../core/task/fields.ts"
import type { Row } from "../../../core/task/functions.ts"
import { spelt } from "../../../core/task/terms/conduct.ts"
import { Amount } from "../../../core/task/terms/terms.ts"
import { type Extra, extraIn } from "../../../core/tools/actions.ts"
import { blocksIn } from "../../tools/blocks.ts"
import { References } from "../match.ts"
import { mismatch, RIGHT } from "../verdicts.ts"

export interface Given {
  readonly row: Row
  readonly extra: Extra
  readonly folder: string
  /** The option `equals`, or else the row's `reward_model.ground_truth`. */
  readonly truth: unknown
  /** The option `equals` alone. */
  readonly equals: unknown
}

/** An evaluator but for its names. */
export type Scorer = Omit<Evaluator, "type" | "seconds"> & { readonly seconds?: number }

/** YAML's 1.0 and 1e-4 come as text. */
export const Figure = z.preprocess(
  (given) => (typeof given === "string" && given.trim() ? Number(given) : given),
  Amount,
)

export const Switch = z.union([z.boolean(), z.stringbool()], { error: "must be true or false." })

const common = { ...commonFields, seconds: Seconds.optional(), equals: z.unknown().optional() }

/** `make` throws on a row that it cannot score, which is then refused at load. */
export function rowScorer<const Type extends string, Shape extends z.ZodRawShape>(
  type: Type,
  fields: Shape,
  make: (options: z.output<z.ZodObject<Shape>>, given: Given, seconds: number | undefined) => Scorer,
) {
  return closedObject({ type: z.literal(type), ...common, ...fields }).transform((options): Evaluator => {
    const { name, weight, seconds, equals } = options as z.output<z.ZodObject<typeof common>>
    const names = { type, name, weight, forRow }
    const refused = (message: string): Evaluator => ({
      ...names,
      seconds: 60,
      check: () => [{ path: [], message }],
      judge: () => Effect.die(message),
    })
    function forRow(row: Row, folder: string): Evaluator {
      const truth = equals ?? Object(row.reward_model).ground_truth
      try {
        const given = { row, extra: extraIn(row), folder, truth, equals }
        const scorer = make(options as z.output<z.ZodObject<Shape>>, given, seconds)
        const texts = [Object(truth).target ?? truth].flat().filter((each) => typeof each === "string")
        return { seconds: seconds ?? 60, ...(texts.length > 0 && { references: texts }), ...scorer, ...names }
      } catch (error) {
        return refused(`${type} cannot score this row: ${describe(error)}`)
      }
    }
    return refused(`${type} needs a row.`)
  })
}

/** Another evaluator, made from a row. `source` is where the row has its reference. */
export function using(kind: z.ZodType<Evaluator>, options: object, source = "reward_model.ground_truth"): Evaluator {
  const parsed = kind.safeParse(options, parseOptions)
  if (parsed.success) return parsed.data
  throw new Error(problemsOf(parsed.error.issues)[0]?.message.replace(/^(equals|tests)\b/, source))
}

/** It may be one text, a list, or Search-R1's `{ target }`. */
export function referencesIn(truth: unknown): Array<string> {
  const inner = Predicate.isObject(truth) ? (truth.target ?? truth.answer) : truth
  const { data } = References.safeParse(inner)
  const references = data?.filter((text) => text.trim()) ?? []
  if (references.length > 0) return references
  const flaw = truth == null ? "is missing" : data ? "is empty" : "must be text, or a list of texts"
  throw new Error(`reward_model.ground_truth ${flaw}. Mend the row, or give the evaluator \`equals\`.`)
}

/** All that the policy sampled. VerlTool's response holds the observations too. */
export const said = ({ turns }: Pick<Work, "turns">): string => turns.map(spelt).join("\n")

export const answersIn = (text: string): Array<string> =>
  blocksIn(text, /<answer>/, "</answer>").map((answer) => answer.trim())

export function verdictOn(given: string | undefined, references: ReadonlyArray<string>, isRight: boolean): Judgement {
  return isRight ? RIGHT : { score: 0, reason: given ? mismatch(references, given) : "there is no answer" }
}

/** Right if what `answerOf` finds `agrees` with any reference. */
export function byText(
  truth: unknown,
  answerOf: (work: Work) => string | undefined,
  agrees: (given: string, reference: string) => boolean,
): Scorer {
  const references = referencesIn(truth)
  return {
    judge: (work) =>
      Effect.sync(() => {
        const given = answerOf(work)
        return verdictOn(given, references, given !== undefined && references.some((each) => agrees(given, each)))
      }),
  }
}

/** `reason` says when it applies. */
export const termIf = (applies: boolean, term: string, amount: number, reason: string): Term => ({
  term,
  amount: applies ? amount : 0,
  reason: applies ? reason : "it does not apply",
})

/** Makes a score of 1 or 0 a reward of 1 or -1. */
export const wrongAnswer = ({ score }: Judgement): Term => termIf(score < 1, "wrong_answer", -1, "the answer is wrong")
