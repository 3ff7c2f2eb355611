/** The flags that choose tools without a task file. */
import { type ToolChoice, toolsIn } from "../../tasks/tools/choice.ts"
import { APART, type Command, type Values } from "./command.ts"

export const toolFlags: Command["flags"] = {
  tool_type: {
    takes: "LIST",
    help: "Built-in tools or tools' files, between commas; the first to accept an action gets it",
  },
  tool_dir: { takes: "FOLDER", help: "Where NAME.py or NAME.ts lies, for a name that is not built in" },
  servers: { takes: "FILE", help: "The MCP servers that mcp_interface offers" },
  set: { takes: "TOOL.OPTION=VALUE", repeats: APART, help: "An option of a tool, or a key of sandbox or limits" },
}

/** For a model that calls those tools in plain text. */
export const actionFlags: Command["flags"] = {
  action_stop_tokens: { takes: "LIST|FILE", help: "What ends an action, between commas; the tools' own by default" },
  max_obs_length: { takes: "N", help: "The most tokens of one observation; 512 by default" },
  truncate_obs_side: { takes: "SIDE", help: "Where a longer one is cut: left (the default), right or middle" },
}

export const toolChoice = ({ tool_type = "base", tool_dir, servers, set }: Values): ToolChoice => ({
  tools: toolsIn(tool_type),
  set: [...(servers ? [`mcp_interface.servers=${servers}`] : []), ...(set?.split(APART) ?? [])],
  folder: tool_dir,
})
