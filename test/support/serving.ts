/** `tiltyard serve`, for the length of one test. */
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js"
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import { onTestFinished } from "vitest"
import { addressOf, runtimes, start } from "./cli.ts"
import { folderWith } from "./machine.ts"
import { withShell } from "./sandboxed.ts"

export const taskFile = (file = {}) =>
  JSON.stringify({ instruction: "Go.", evaluators: [{ type: "answer", equals: "done" }], ...withShell, ...file })

export async function serving(file, flags = [], { runtime = "node", env } = {}) {
  const cwd = folderWith({ "task.json": taskFile(file) })
  const server = start([...runtimes[runtime], "serve", "task.json", "--port", "0", "--json", ...flags], { cwd, env })
  const url = await addressOf(server)
  async function ask(method, path, body) {
    const response = await fetch(url + path, { method, body: body && JSON.stringify(body) })
    return { status: response.status, ...(response.status === 204 ? {} : await response.json()) }
  }
  return { ...server, url, ask }
}

export async function mcpClient(url) {
  const client = new Client({ name: "outside", version: "1" })
  onTestFinished(() => client.close())
  const transport = new (/\/sse\b/.test(url) ? SSEClientTransport : StreamableHTTPClientTransport)(new URL(url))
  await client.connect(transport)
  const say = async (name, args = {}) => (await client.callTool({ name, arguments: args })).content[0].text
  return { client, transport, say }
}
