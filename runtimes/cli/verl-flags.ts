/** The flags that make tasks of a veRL or VerlTool dataset, under the names in their launch scripts. */

import type { Command } from "./command.ts"
import { actionFlags, toolFlags } from "./tool-flags.ts"

const { servers: _, ...ofTools } = toolFlags

export const verlFlags: Command["flags"] = {
  ...ofTools,
  tool_type: {
    takes: "LIST",
    help: "With a veRL dataset as TASKS: tools that are called in plain text, between commas",
  },
  max_turns: { takes: "N", help: "The most actions in an episode; 1 by default" },
  ...actionFlags,
  enable_mtrl: { takes: "BOOL", help: "Whether each observation is a turn of its own" },
  mtrl_role: { takes: "ROLE", help: "Whose turn that is: user (the default), system or tool" },
  done_if_invalid: { takes: "BOOL", help: "Whether an action that no tool takes ends the episode" },
  reward_manager: { takes: "NAME", help: "VerlTool's name for the reward; by default naive, veRL's own" },
  reward_kwargs: { takes: "JSON", help: "Its options" },
  custom_reward_function: { takes: "FILE[#NAME]", help: "In its place: a Python file with veRL's compute_score" },
  max_response_length: { takes: "N", help: "The most tokens after the prompt, observations included" },
  max_action_length: { takes: "N", sets: "maxTokens", help: "Another name for --max-tokens" },
  prompt_key: { takes: "COLUMN", help: "The column of messages; prompt by default" },
  image_key: { takes: "COLUMN", help: "The column of images; images by default" },
  video_key: { takes: "COLUMN", help: "The column of videos; videos by default" },
  max_prompt_length: { takes: "N", help: "With any TASKS: refuse a row whose prompt has more tokens" },
  filter_overlong_prompts: { takes: "BOOL", help: "Leave such rows out instead" },
  truncation: { takes: "SIDE", help: "Or, in a veRL dataset, cut them: left, right or middle; error by default" },
}
