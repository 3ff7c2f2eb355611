/** The flags that choose tools without a task file. */
import type { ToolChoice } from "../tool-tasks.ts"
import type { Command, Values } from "./command.ts"

/** No word of a command line can hold it. */
const APART = "\0"

export const toolFlags: Command["flags"] = {
  tool_type: {
    takes: "LIST",
    help: "Built-in tools or tools' files, between commas; the first to accept an action gets it",
  },
  tool_dir: { takes: "FOLDER", help: "Where NAME.py or NAME.ts lies, for a name that is not built in" },
  servers: { takes: "FILE", help: "The MCP servers that mcp_interface offers" },
  set: { takes: "TOOL.OPTION=VALUE", repeats: APART, help: "An option of a tool, or a key of sandbox or limits" },
}

export const toolChoice = ({ tool_type = "base", tool_dir, servers, set }: Values): ToolChoice => ({
  // python-fire also takes a list as Python writes it.
  tools: tool_type.split(",").flatMap((name) => name.replace(/^[\s[("']+|[\s\])"']+$/g, "") || []),
  set: [...(servers ? [`mcp_interface.servers=${servers}`] : []), ...(set?.split(APART) ?? [])],
  folder: tool_dir,
})
