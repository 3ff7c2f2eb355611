/** The optional penalties of VerlTool's managers for code, and MT-GRPO's reward for code that ran. */
import type * as z from "zod"
import type { Term } from "../../../core/episode/episode.ts"
import type { Work } from "../../../core/task/evaluators/evaluator.ts"
import { callsIn, isUnfinished, soleTagged, validCallsIn } from "../../../core/task/terms/conduct.ts"
import { Figure, Switch, said, termIf } from "./row-scorer.ts"

const off = Switch.default(false)

export const penaltyFields = {
  add_format_think_penalty: off,
  add_format_answer_penalty: off,
  add_valid_action_penalty: off,
  add_unfinished_traj_penalty: off,
  add_no_tool_interact_penalty: off,
  add_code_exec_penalty: off,
}

/** `forCalls` is the penalty for an invalid call, and for making none. */
export function penalties(on: z.output<z.ZodObject<typeof penaltyFields>>, work: Work, forCalls = -0.25): Array<Term> {
  const [text, calls] = [said(work), callsIn(work.turns)]
  const thinks = text.startsWith("<think>") && soleTagged(text, "think") !== undefined
  const answers = text.endsWith("</answer>") && soleTagged(text, "answer") !== undefined
  const hasInvalid = calls.some(({ isError }) => isError)
  const hasNone = calls.every(({ isError }) => isError)
  const crashed = calls.some(({ text }) => /Traceback|Execution timed? out/.test(text))
  return [
    on.add_format_think_penalty &&
      termIf(!thinks, "think_format_penalty", -0.5, "it does not begin with its one thought"),
    on.add_format_answer_penalty &&
      termIf(!answers, "answer_format_penalty", -0.5, "it does not end with its one <answer>"),
    on.add_valid_action_penalty && termIf(hasInvalid, "valid_action_penalty", forCalls, "a call was invalid"),
    on.add_unfinished_traj_penalty &&
      termIf(isUnfinished(work.stop), "unfinished_traj_penalty", -0.25, "it met a limit"),
    on.add_no_tool_interact_penalty && termIf(hasNone, "no_tool_interact_penalty", forCalls, "it made no valid call"),
    on.add_code_exec_penalty && termIf(crashed, "exec_error", -0.25, "its code crashed or ran out of time"),
  ].filter((term) => term !== false)
}

/** VerlTool keeps it out of the reward, for an estimator of its own. */
export const turnFields = { turn_reward_weight: Figure.default(0) }

/** `marks` are the texts that show an error, beside the two that do in any letter case. */
export function turnReward(weight: number, { turns }: Work, marks: RegExp): Term {
  const calls = validCallsIn(turns)
  const ran = calls.filter(({ text }) => text.trim() && !marks.test(text) && !/timed out|exception/i.test(text)).length
  const value = ran === 0 ? 0 : (0.3 * ran) / calls.length + 0.05 * ran
  const reason = `${Number(value.toFixed(6))} before its weight: ${ran} of ${calls.length} valid calls ran`
  // Adding 0 keeps a negative weight from giving -0.
  return { term: "turn_reward", amount: weight * value + 0, reason }
}
