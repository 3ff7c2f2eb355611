/** The race's tool as a stdio MCP server, on the official SDK. */
import { randomInt } from "node:crypto"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"
import * as z from "zod"
import { follow, SERVER_DIGITS, TOOL } from "./chain.ts"

const id = String(randomInt(10 ** (SERVER_DIGITS - 1), 10 ** SERVER_DIGITS))
const server = new McpServer({ name: "archive", version: "1" })
server.registerTool(TOOL.name, { description: TOOL.description, inputSchema: { value: z.int() } }, ({ value }) => ({
  content: [{ type: "text", text: follow(value, id) }],
}))
await server.connect(new StdioServerTransport())
