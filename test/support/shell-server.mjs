/** An MCP server on stdio that does as it is told, including what no server should. It needs no packages. */
import { exec } from "node:child_process"
import { createInterface } from "node:readline"

let count = 0
const tools = {
  sh: ({ line }) =>
    new Promise((resolve) => exec(line, (error, out, err) => resolve({ text: out + err, isError: Boolean(error) }))),
  count: () => ({ text: String(++count) }),
  hang: () => new Promise(() => {}),
  die: () => process.exit(3),
  flood: ({ bytes }) => ({ text: "x".repeat(bytes) }),
  hog({ later }) {
    const held = new Promise((hold) => setTimeout(() => hold(Buffer.alloc(2 ** 29, 1)), 50))
    held.then((block) => setInterval(() => block.at(0), 1000))
    return later ? { text: "soon" } : new Promise(() => {})
  },
}
const names = Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } }))

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "shell", version: "1" },
  }),
  "tools/list": (params) =>
    params?.cursor ? { tools: names.slice(2) } : { tools: names.slice(0, 2), nextCursor: "2" },
  async "tools/call"({ name, arguments: args }) {
    const { text, isError } = await tools[name](args)
    return { content: [{ type: "text", text }], isError }
  },
}

console.log("a banner that is not JSON")
createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line)
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: await methods[method](params) }))
})
