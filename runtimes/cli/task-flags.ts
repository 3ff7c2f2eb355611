/** The flags of `eval` that say what the tasks are and where they run, for commands that need no model. */
import type { Command } from "./command.ts"
import { configFlags, rowFlags, universeFlags } from "./flags.ts"
import { sandboxFlags } from "./sandbox-flags.ts"
import { verlFlags } from "./verl-flags.ts"

export const taskFlags: Command["flags"] = {
  ...rowFlags,
  ...universeFlags,
  ...sandboxFlags,
  ...configFlags,
  ...verlFlags,
  model: { takes: "NAME|FOLDER", help: "Only for --max_prompt_length: whose tokenizer counts" },
}
