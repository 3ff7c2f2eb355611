/** Servers on loopback that last for one test. */
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import { onTestFinished } from "vitest"
import * as z from "zod"

export async function listen(handler) {
  const server = createServer(handler)
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve))
  const stop = () => {
    server.close()
    server.closeAllConnections()
  }
  onTestFinished(stop)
  return { url: `http://127.0.0.1:${server.address().port}`, stop }
}

/** `answer` gives a body, or `[status, body]`. */
export async function jsonApi(answer) {
  const requests = []
  const { url } = await listen(async (request, response) => {
    const seen = {
      path: request.url,
      headers: request.headers,
      body: request.method === "POST" && (await json(request)),
    }
    requests.push(seen)
    const given = await answer(seen)
    const [status, body] = Array.isArray(given) ? given : [200, given]
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body))
  })
  return { url, requests }
}

/** A chat API whose model says `turns`: text, or `[tool, arguments]`. */
export const chatApi = (turns) =>
  jsonApi(({ body }) => {
    const turn = turns[body.messages.filter(({ role }) => role === "assistant").length]
    const message = Array.isArray(turn)
      ? { content: null, tool_calls: [{ id: "c", type: "function", function: { name: turn[0], arguments: turn[1] } }] }
      : { content: turn }
    return { choices: [{ message, finish_reason: "stop" }], usage: { prompt_tokens: 10, completion_tokens: 5 } }
  })

/** The MCP SDK's own server, over Streamable HTTP. */
export async function remoteMcp() {
  const calls = []
  const said = (name, text) => {
    calls.push(name)
    return { content: [{ type: "text", text }] }
  }
  const { url, stop } = await listen(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end()
    if (request.headers["content-length"] > 1000) return response.writeHead(413).end("too large")
    const server = new McpServer({ name: "remote", version: "1" })
    const numbers = { inputSchema: { a: z.number(), b: z.number() }, annotations: { readOnlyHint: true } }
    server.registerTool("add", numbers, ({ a, b }) => said("add", String(a + b)))
    server.registerTool("send", {}, () => said("send", `sent with ${request.headers.authorization}`))
    server.registerTool("flood", {}, () => said("flood", "x".repeat(3e6)))
    server.registerTool("crash", {}, () => new Promise(() => setTimeout(stop, 50)))
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined })
    await server.connect(transport)
    await transport.handleRequest(request, response)
  })
  return { url: `${url}/mcp`, calls }
}
