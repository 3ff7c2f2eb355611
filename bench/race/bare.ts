/** The floor: the same requests and calls from a loop that has no tokens, no limits, no checks and no record. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { Agent, request } from "node:http"
import { createInterface } from "node:readline"
import { follow, type Row, type Workload } from "./chain.ts"
import { enter } from "./entrant.ts"

interface Reply {
  readonly content: string
  readonly tool_calls?: ReadonlyArray<{ readonly id: string; readonly function: { readonly arguments: string } }>
}

interface Tool {
  call(args: { value: number }): string | Promise<string>
  close?(): Promise<unknown>
}

const agent = new Agent({ keepAlive: true, maxFreeSockets: Number.POSITIVE_INFINITY })

const complete = (url: string, body: object) =>
  new Promise<Reply>((resolve, reject) => {
    const sent = request(`${url}/chat/completions`, { method: "POST", agent }, (response) => {
      let text = ""
      response.setEncoding("utf8").on("data", (chunk) => (text += chunk))
      response.on("end", () => resolve(JSON.parse(text).choices[0].message))
    })
    sent.on("error", reject).end(JSON.stringify(body))
  })

async function startServer([program = "", ...args]: ReadonlyArray<string>, name: string): Promise<Tool> {
  const server = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"] })
  const closed = once(server, "close")
  const replies = createInterface({ input: server.stdout })[Symbol.asyncIterator]()
  const send = (message: object) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)
  let id = 0
  async function ask(method: string, params: object) {
    send({ id: ++id, method, params })
    return JSON.parse((await replies.next()).value ?? "").result
  }
  await ask("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "bare", version: "1" },
  })
  send({ method: "notifications/initialized" })
  await ask("tools/list", {})
  return {
    call: async (args) => (await ask("tools/call", { name, arguments: args })).content[0].text,
    close() {
      server.kill("SIGKILL")
      return closed
    },
  }
}

async function play({ url, model, system, server, tool: { name, description } }: Workload, row: Row): Promise<boolean> {
  const tool: Tool = server ? await startServer(server, name) : { call: ({ value }) => follow(value) }
  const parameters = { type: "object", properties: { value: { type: "integer" } }, required: ["value"] }
  const tools = [{ type: "function", function: { name, description, parameters } }]
  const messages: Array<object> = [
    { role: "system", content: system },
    { role: "user", content: row.prompt },
  ]
  while (true) {
    const reply = await complete(url, { model, messages, tools })
    const [call] = reply.tool_calls ?? []
    if (!call) {
      await tool.close?.()
      return reply.content.trim() === row.answer
    }
    const content = await tool.call(JSON.parse(call.function.arguments))
    messages.push(reply, { role: "tool", tool_call_id: call.id, content })
  }
}

await enter(async (workload, go) => {
  const [left, played] = [workload.rows.values(), { episodes: 0, rewards: 0 }]
  async function lane(): Promise<void> {
    for (const row of left) {
      const isRight = await play(workload, row)
      played.episodes++
      played.rewards += Number(isRight)
    }
  }
  go()
  await Promise.all(Array.from({ length: workload.concurrency }, lane))
  return played
})
