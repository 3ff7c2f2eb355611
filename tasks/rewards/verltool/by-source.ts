/** veRL's default scorer, which a row's `data_source` chooses. */
import * as z from "zod"
import { suggest } from "../../../core/problems.ts"
import { lastBoxed } from "../../../core/task/boxed.ts"
import { byMath } from "./boxed.ts"
import { byTests } from "./executed.ts"
import { byText, type Given, rowScorer, type Scorer, said, termIf, wrongAnswer } from "./row-scorer.ts"
import { byExactMatch } from "./tagged.ts"

type Make = (truth: unknown, seconds: number | undefined) => Scorer

/** All that two of the scorers read. */
const ending = (text: string): string => text.slice(-300)

const lastMatch = (text: string, pattern: RegExp) => [...ending(text).matchAll(pattern)].at(-1)?.[1]

const gsm8k: Make = (truth) =>
  byText(
    truth,
    (work) => lastMatch(said(work), /#### (-?[\d.,]+)/g)?.replaceAll(",", ""),
    (given, reference) => given === reference,
  )

function statedAnswer(text: string): string | undefined {
  const line = lastMatch(text, /answer\s*:\s*([^\n]+)/gi)
  return line === undefined ? lastBoxed(ending(text)) : (lastBoxed(line) ?? /\$([^$]+)\$/.exec(line)?.[1] ?? line)
}

const dapo: Make = (truth, seconds) => ({
  ...byMath(truth, seconds, statedAnswer),
  terms: (_, judgement) => [wrongAnswer(judgement)],
})

const geometry: Make = (truth, seconds) => ({
  ...byMath(truth, seconds),
  terms(work, { score }) {
    const text = said(work)
    const end = text.startsWith("<think>") ? text.indexOf("</think>") : -1
    const isFormed = end >= 0 && lastBoxed(text.slice(end)) !== undefined
    return [
      termIf(score === 1, "format_share", -0.1, "a tenth of the reward is for the format"),
      termIf(isFormed, "format_score", 0.1, "it has a thought, and then a box"),
    ]
  },
})

const each = (names: string, make: Make, prefix = "") => names.split(" ").map((name) => [prefix + name, make] as const)

const scorers = new Map<string, Make>([
  ...each("openai/gsm8k", gsm8k),
  ...each("lighteval/MATH DigitalLearningGmbH/MATH-lighteval HuggingFaceH4/MATH-500", byMath),
  ...each("math_dapo math math_dapo_reasoning", dapo),
  ...each("aops_forum synthetic_math amc_aime synthetic_amc cn_k12 olympiads", byMath, "numina_"),
  ...each("codecontests apps codeforces taco", (truth, seconds) => byTests(truth, true, seconds)),
  ...each("hiyouga/geometry3k", geometry),
  ...each("nq triviaqa popqa hotpotqa 2wikimultihopqa musique bamboogle", (truth) => byExactMatch(truth), "searchR1_"),
])

const fields = { data_source: z.string().min(1).optional() }

function bySource(options: z.output<z.ZodObject<typeof fields>>, { row, truth }: Given, seconds: number | undefined) {
  const source = options.data_source ?? row.data_source
  if (typeof source !== "string") throw new Error("it has no data_source. Mend the row, or give `data_source`.")
  const make = source.startsWith("aime") ? dapo : scorers.get(source)
  if (make) return make(truth, seconds)
  throw new Error(
    `veRL has no scorer for the data_source "${source}", so name another reward.${suggest(source, [...scorers.keys()])}`,
  )
}

export const naive = rowScorer("naive", fields, bySource)

export const simpletir = rowScorer("simpletir", fields, bySource)
