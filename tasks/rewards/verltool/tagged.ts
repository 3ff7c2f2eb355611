/** The managers whose answer is in `<answer>`, and is compared as text or as a number. */
import { lastBoxed } from "../../../core/task/boxed.ts"
import type { Work } from "../../../core/task/evaluators/evaluator.ts"
import { occurrences } from "../../../core/task/terms/conduct.ts"
import { matches } from "../match.ts"
import { turnFields, turnReward } from "./penalties.ts"
import { answersIn, byText, Figure, rowScorer, type Scorer, said, termIf } from "./row-scorer.ts"

const MOST_TAGS = 10

export function byExactMatch(truth: unknown, forRight = 1, forWrong = 0): Scorer {
  const answerOf = (work: Work) => answersIn(said(work)).at(-1) ?? ""
  return {
    ...byText(truth, answerOf, matches),
    terms(work, { score }) {
      const floods = ["<answer>", "</answer>"].some((tag) => occurrences(said(work), tag) > MOST_TAGS)
      return [
        forRight !== 1 && termIf(score === 1, "score", forRight - 1, "the answer is right"),
        forWrong !== 0 && termIf(score < 1 && answerOf(work) !== "", "format_score", forWrong, "there is an answer"),
        termIf(score === 1 && floods, "too_many_tags", -0.75 * forRight, `it has over ${MOST_TAGS} answer tags`),
      ].filter((term) => term !== false)
    },
  }
}

export const searchR1 = rowScorer(
  "search_r1_qa_em",
  { score: Figure.default(1), format_score: Figure.default(0) },
  ({ score, format_score }, { row, truth }) =>
    byExactMatch(truth ?? row.ground_truth ?? row.golden_answers, score, format_score),
)

/** Its first number, if it has any. */
function plainly(answer: string): string {
  const text = answer.toLowerCase().replace(/[,$%]/g, "").trim()
  return /[-+]?\d*\.?\d+/.exec(text)?.[0] ?? text
}

const isSame = (given: string, wanted: string): boolean =>
  given !== "" && (given === wanted || (wanted !== "" && Math.abs(Number(given) - Number(wanted)) < 1e-6))

export const gsm8kCode = rowScorer(
  "gsm8k_code",
  { correct_reward: Figure.default(1), format_reward: Figure.default(0.1), ...turnFields },
  ({ correct_reward, format_reward, turn_reward_weight }, { truth }) => {
    const answerOf = (work: Work) => answersIn(said(work))[0] ?? lastBoxed(said(work))?.trim() ?? ""
    return {
      ...byText(truth, answerOf, (given, reference) => isSame(plainly(given), plainly(reference))),
      terms: (work, { score }) =>
        [
          correct_reward !== 1 && termIf(score === 1, "correct_reward", correct_reward - 1, "the answer is right"),
          termIf(score < 1 && answerOf(work) !== "", "format_reward", format_reward, "there is an answer"),
          turnReward(turn_reward_weight, work, /Error:|Traceback/),
        ].filter((term) => term !== false),
    }
  },
)
