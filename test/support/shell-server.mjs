/** An MCP server on stdio, or on the port that it is given, that does as it is told, including what no server should. It needs no packages. */
import { exec } from "node:child_process"
import { once } from "node:events"
import { createServer } from "node:http"
import { createInterface } from "node:readline"
import { json } from "node:stream/consumers"

let [count, flushing] = [0]

async function sendGigabyte() {
  const piece = "x".repeat(2 ** 20)
  process.stdout.write('{"jsonrpc":"2.0","result":{"content":[{"type":"text","text":"')
  for (let sent = 0; sent < 1024; sent++) if (!process.stdout.write(piece)) await once(process.stdout, "drain")
  process.stdout.write('"}]}}\n')
}

const tools = {
  sh: ({ line }) =>
    new Promise((resolve) => exec(line, (error, out, err) => resolve({ text: out + err, isError: Boolean(error) }))),
  count: () => ({ text: String(++count) }),
  hang: () => new Promise(() => {}),
  die: () => process.exit(3),
  flood: ({ bytes }) => ({ text: "x".repeat(bytes) }),
  gigabyte() {
    flushing = sendGigabyte()
    return new Promise(() => {})
  },
  flushed: () => ({ text: "all sent" }),
  hog({ later }) {
    const held = new Promise((hold) => setTimeout(() => hold(Buffer.alloc(2 ** 29, 1)), 50))
    held.then((block) => setInterval(() => block.at(0), 1000))
    return later ? { text: "soon" } : new Promise(() => {})
  },
}
const names = Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } }))

const methods = {
  ping: () => ({}),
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

const answer = async ({ id, method, params }) =>
  JSON.stringify({ jsonrpc: "2.0", id, result: await methods[method](params) })

process.stdout.write("a banner that is not JSON\nand one with no end ")
const [port] = process.argv.slice(2).filter(Number)
if (port) {
  createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end()
    const message = await json(request)
    if (message.id === undefined) return response.writeHead(202).end()
    response.writeHead(200, { "content-type": "application/json" }).end(await answer(message))
  }).listen(port, "127.0.0.1")
} else {
  createInterface({ input: process.stdin }).on("line", async (line) => {
    const message = JSON.parse(line)
    await flushing
    if (message.id !== undefined) console.log(await answer(message))
  })
}
