/** The managers whose answer is the last `\boxed{}`. */
import * as Effect from "effect/Effect"
import type { GroupTerm, Term } from "../../../core/episode/episode.ts"
import { lastBoxed } from "../../../core/task/boxed.ts"
import type { Work } from "../../../core/task/evaluators/evaluator.ts"
import { callsIn, validCallsIn } from "../../../core/task/terms/conduct.ts"
import { blocksIn } from "../../tools/blocks.ts"
import { matches } from "../match.ts"
import { math } from "../math/math.ts"
import { penalties, penaltyFields, turnFields, turnReward } from "./penalties.ts"
import {
  byText,
  Figure,
  referencesIn,
  rowScorer,
  type Scorer,
  Switch,
  said,
  termIf,
  using,
  verdictOn,
  wrongAnswer,
} from "./row-scorer.ts"

const asText = (text: string): string =>
  text
    .replace(/\\text(?:bf)?\{([^{}]*)\}/g, "$1")
    .replace(/\\? +/g, " ")
    .trim()
    .toLowerCase()

/** As a formula it would be a product of letters, which "Pairs" shares with "Paris". */
const isWords = (text: string): boolean => /^[\p{L}\p{M}\s.,'’]+$/u.test(text) && /\p{L}{3}/u.test(text)

/** Right if `find`'s text is a reference but for its letter case, or is mathematically equal to one that is not words. */
export function byMath(truth: unknown, seconds: number | undefined, find = lastBoxed): Scorer {
  const equals = referencesIn(truth).map((text) => lastBoxed(text) ?? text)
  const formulas = equals.filter((text) => !isWords(asText(text)))
  const inner = formulas.length > 0 ? using(math, { type: "math", equals: formulas, seconds }) : undefined
  return {
    ...inner,
    judge(work) {
      const found = find(said(work))?.trim()
      const spelling = asText(found ?? "")
      const isSpelt = spelling !== "" && equals.some((text) => asText(text) === spelling)
      if (!found || isSpelt || !inner) return Effect.succeed(verdictOn(found, equals, isSpelt))
      return inner.judge({ ...work, answer: `\\boxed{${found}}` })
    },
  }
}

export const torl = rowScorer("torl", penaltyFields, (options, { truth }, seconds) => ({
  ...byMath(truth, seconds),
  terms: (work, judgement) => [wrongAnswer(judgement), ...penalties(options, work)],
}))

export const mtTorl = rowScorer("mt_torl", { ...penaltyFields, ...turnFields }, (options, { truth }, seconds) => ({
  ...byMath(truth, seconds),
  terms: (work, judgement) => [
    wrongAnswer(judgement),
    ...penalties(options, work),
    turnReward(options.turn_reward_weight, work, /ERROR:|Error:|Traceback/),
  ],
}))

export const deepsearch = rowScorer(
  "deepsearch",
  { add_tool_call_reward: Switch.default(true), add_format_penalty: Switch.default(false) },
  (options, { truth }, seconds) => ({
    ...byMath(truth, seconds),
    terms(work, { score }) {
      const text = said(work)
      const isFlawed = blocksIn(text, /<think>/, "</think>").length === 0 || lastBoxed(text) === undefined
      const usedTool = validCallsIn(work.turns).length > 0
      return [
        options.add_format_penalty && termIf(isFlawed, "format_penalty", -1 - score, "it lacks a thought or a box"),
        options.add_tool_call_reward && termIf(usedTool, "tool_call_reward", 0.1, "it made a valid call"),
      ].filter((term) => term !== false)
    },
  }),
)

const curiosityFields = { group_tool_call_rate_lower_bound: Figure.default(0.3), alpha: Figure.default(0.5) }

export const pixelReasoner = rowScorer(
  "pixel_reasoner",
  {
    ...curiosityFields,
    add_curiousity_penalty: Switch.default(true),
    add_action_redundancy_penalty: Switch.default(true),
    action_redundancy_limit: Figure.default(1),
    beta: Figure.default(0.05),
  },
  (options, { truth }, seconds) => ({
    ...byMath(truth, seconds),
    needsGroup: options.add_curiousity_penalty,
    terms({ turns }) {
      const { length } = validCallsIn(turns)
      const { alpha, beta, group_tool_call_rate_lower_bound: share, action_redundancy_limit: limit } = options
      const usedTool = length > 0
      const curiosity: GroupTerm = { term: "curiosity", usedTool, factor: usedTool ? alpha : 0, share, clipped: true }
      const redundancy = termIf(
        length > limit,
        "action_redundancy_penalty",
        beta * (limit - length),
        `${length} valid calls`,
      )
      return [options.add_curiousity_penalty && curiosity, options.add_action_redundancy_penalty && redundancy].filter(
        (term) => term !== false,
      )
    },
  }),
)

const hasFailedCall = ({ turns }: Work): Term => {
  const failed = callsIn(turns).some(({ text, isError }) => isError || /error|failed/i.test(text))
  return termIf(failed, "exec_error", -0.1, "a call failed")
}

export const audio = rowScorer(
  "audio",
  { ...curiosityFields, add_curiousity_reward: Switch.default(true), add_tool_exec_penalty: Switch.default(true) },
  (options, { truth }) => ({
    ...byText(truth, (work) => lastBoxed(said(work)) ?? work.answer, matches),
    needsGroup: options.add_curiousity_reward,
    terms(work) {
      const { alpha, group_tool_call_rate_lower_bound: share } = options
      const usedTool = validCallsIn(work.turns).length > 0
      const curiosity: GroupTerm = { term: "curiosity", usedTool, factor: -alpha, share, clipped: false }
      return [options.add_curiousity_reward && curiosity, options.add_tool_exec_penalty && hasFailedCall(work)].filter(
        (term) => term !== false,
      )
    },
  }),
)
