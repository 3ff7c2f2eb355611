/** The flags of VerlTool's evaluation service, as one task whose model calls its tools in plain text. */

import * as Effect from "effect/Effect"
import * as z from "zod"
import type { TaskFile } from "../../core/task/schema.ts"
import { stopsIn, toolTaskFile } from "../../tasks/tools/choice.ts"
import { readFlags } from "../input/read-flags.ts"
import { loadToolTasks } from "../input/tool-tasks.ts"
import type { Command, Values } from "./command.ts"
import { bool, whole } from "./fire.ts"
import { actionFlags, toolChoice, toolFlags } from "./tool-flags.ts"

export const agentFlags: Command["flags"] = {
  ...toolFlags,
  tool_type: { takes: "LIST", help: "In place of TASKS: tools that the model calls in plain text, between commas" },
  max_turns: { takes: "N", help: "The most actions before the model must answer; 5 by default" },
  min_turns: { takes: "N", help: "Only 0 is accepted" },
  ...actionFlags,
  enable_mtrl: { takes: "BOOL", help: "Whether each observation is a system turn of its own" },
  mtrl_sep: { takes: "TEXT", help: "With that, what to write in place of such a turn, around {obs}" },
  turn_end_token: { takes: "TEXT", help: "What goes before --mtrl_sep; <|im_end|> by default" },
  done_if_invalid: { takes: "BOOL", help: "Whether an action that no tool takes ends the answer" },
}

const Flags = z
  .object({
    max_turns: whole.nonnegative().default(5),
    min_turns: z.literal("0", "must be 0, since no action is ever written for the model.").optional(),
    action_stop_tokens: z.string().optional(),
    max_obs_length: whole.min(2).default(512),
    truncate_obs_side: z.enum(["left", "right", "middle"]).default("left"),
    enable_mtrl: bool(false),
    mtrl_sep: z.string().includes("{obs}", "must hold {obs}.").optional(),
    turn_end_token: z.string().default("<|im_end|>"),
    done_if_invalid: bool(false),
  })
  .refine(({ enable_mtrl, mtrl_sep }) => enable_mtrl || !mtrl_sep, {
    path: ["mtrl_sep"],
    error: "needs --enable_mtrl.",
  })

/** More than any context, which is then the only limit. */
const MOST_TOKENS = 2 ** 24

export const agentTaskFile = Effect.fnUntraced(function* (values: Values) {
  const data = yield* readFlags(Flags, values)
  const { enable_mtrl, mtrl_sep, action_stop_tokens: stops } = data
  const tools: TaskFile = yield* toolTaskFile(toolChoice(values))
  const file: TaskFile = {
    ...tools,
    limits: { turns: data.max_turns + 1, tokens: MOST_TOKENS, ...tools.limits },
    actions: {
      ...(stops && { stops: yield* stopsIn(stops) }),
      ...(mtrl_sep ? { separator: data.turn_end_token + mtrl_sep } : enable_mtrl && { observations: "system" }),
      observationTokens: data.max_obs_length,
      truncate: data.truncate_obs_side,
      invalid: data.done_if_invalid ? "end" : "ignore",
      lastTurn: "answer",
    },
  }
  // Here its problems are named by their flags.
  return yield* Effect.as(loadToolTasks(file), file)
})
