/** Calls to three of MCP's reference servers, with what VerlTool answers. */
import { join } from "node:path"
import { root } from "../../support/machine.ts"

export const reference = (name, ...args) => ({
  command: "node",
  args: [join(root, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
})

export const tagged = (call) => `<tool_call>${JSON.stringify(call)}</tool_call>`

export const said = (text) => ({
  observation: `\n<mcp_response>\n\`\`\`result\n${text}\n\`\`\`\n</mcp_response>\n`,
  done: false,
  valid: true,
})

export const refused = (error, tool) => ({ observation: { obs: "", error, tool }, done: true, valid: false })

const echo = (message, more) => ({ name: "echo", arguments: { message }, ...more })
const ALL = { mcp_servers: [{ name: "all" }] }
const BOTH = { mcp_servers: ["all", { name: "files" }] }

/** Each is an action, its extra fields and its step. The servers are `all`, `twin` (the same again) and `files`. */
export const CASES = [
  [`I will. ${tagged(echo("hi"))} ${tagged(echo("second"))}`, ALL, said("Echo: hi")],
  [tagged(echo("é\n😀", { server: "all" })), {}, said("Echo: é\n😀")],
  [tagged(echo("a", { server: "", server_name: "all" })), BOTH, said("Echo: a")],
  [tagged(echo("a", { server_label: "twin" })), {}, said("Echo: a")],
  [
    `<tool_call>\n\u00a0${JSON.stringify({ name: "echo", arguments: '{"message": "s"}' })}\n</tool_call>`,
    BOTH,
    said("Echo: s"),
  ],
  [
    JSON.stringify({ thought: "", action: { server: "all", tool: "echo", arguments: { message: "r" } } }),
    {},
    said("Echo: r"),
  ],
  [` ${JSON.stringify({ tool: "get-sum", arguments: { a: 1, b: 2 } })}\n`, BOTH, said("The sum of 1 and 2 is 3.")],
  [tagged(echo("😀".repeat(19_994))), ALL, said(`Echo: ${"😀".repeat(19_994)}`)],
  [tagged(echo("😀".repeat(19_995))), ALL, said(`Echo: ${"😀".repeat(19_994)}\n... (truncated)`)],
  [tagged({ name: "mcp.list_resources", server: "files" }), {}, said("Available resources:")],
  [tagged({ name: "mcp.other", arguments: null }), ALL, said("Unknown mcp helper: mcp.other")],
  [
    tagged(echo("", { server: "twin" })),
    BOTH,
    refused("Server 'twin' not allowed for this task. Allowed: ['all', 'files']", "echo"),
  ],
  [
    tagged(echo("", { server: "all" })),
    { use_specified_server: true },
    refused("Server 'all' not allowed for this task. Allowed: []", "echo"),
  ],
  [
    tagged({ name: "mcp.list_tools" }),
    BOTH,
    refused("Unable to locate tool 'mcp.list_tools'. Specify one of the servers: ['all', 'files']", "mcp.list_tools"),
  ],
  [
    tagged(echo("")),
    { mcp_servers: ["twin", "all"] },
    said(
      `{"error": "'server' is required in <tool_call> when using MCP gateway. Set MCP_GATEWAY_ADDRESS and include a server field (e.g. 'yfinance').", "error_type": "MCPClientError", "server": "", "tool": "echo"}`,
    ),
  ],
]

/** No tool takes these. */
export const UNREAD = [
  "",
  "<tool_call></tool_call>",
  '<tool_call>{"name": "echo"}',
  '<tool_call>{"name": "echo",}</tool_call>',
  '<tool_call>{"tool": "echo", "arguments": {}}</tool_call>',
  '<tool_call>["name"]</tool_call>',
  '{"name": "echo", "arguments": {}}',
  '{"tool": "echo"}',
  'So: {"tool": "echo", "arguments": {}}',
]
