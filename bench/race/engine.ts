/**
 * A simulated engine in a process of its own, which prints its URL. It has OpenAI's chat route and vLLM's route for token
 * ids, and counts the work that it is given. `POST /script` says how it behaves, and `GET /tally` takes the counts.
 */
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"
import { deriveSeed } from "../../core/random.ts"
import { IN_PROCESS } from "./chain.ts"
import { type ChatMessage, inMessages, inText, inTokens, type Seen, TOKENIZER } from "./policy.ts"

export interface Script {
  readonly turns: number
  /** The median of a turn's delay, which is log-normal. The same turn of the same row always takes as long. */
  readonly delayMillis: number
  /** No last turn is answered until so many are waiting. */
  readonly gather: number
}

export interface Tally {
  readonly turns: number
  readonly answers: number
  /** How many different stdio servers gave results. */
  readonly servers: number
  readonly mostAtOnce: number
  readonly longestPrompt: number
  readonly requestBytes: number
}

/** The 99th percentile is 10 times the median. */
const SIGMA = 1

let script: Script = { turns: 5, delayMillis: 0, gather: 0 }
const noWork = () => ({ turns: 0, answers: 0, mostAtOnce: 0, longestPrompt: 0, requestBytes: 0 })
let counts = noWork()
let atOnce = 0
const servers = new Set<string>()
const gathered: Array<() => void> = []

function delayOf({ value, results }: Seen): number {
  const uniform = (draw: number) => ((deriveSeed(Number(value), results, draw) % 1e6) + 0.5) / 1e6
  const normal = Math.sqrt(-2 * Math.log(uniform(0))) * Math.cos(2 * Math.PI * uniform(1))
  return script.delayMillis * Math.exp(SIGMA * normal)
}

const gather = () =>
  new Promise<void>((release) => {
    if (gathered.push(release) >= script.gather) for (const each of gathered.splice(0)) each()
  })

async function turn<A>(seen: Seen, policy: { call(seen: Seen): A; answer(seen: Seen): A }): Promise<A> {
  const isLast = seen.results >= script.turns - 1
  counts.turns++
  counts.answers += Number(isLast)
  counts.mostAtOnce = Math.max(counts.mostAtOnce, ++atOnce)
  if (seen.results > 0 && seen.server !== IN_PROCESS) servers.add(seen.server)
  if (script.delayMillis > 0) await sleep(delayOf(seen))
  if (isLast && script.gather > 0) await gather()
  atOnce--
  return isLast ? policy.answer(seen) : policy.call(seen)
}

const tokens = inTokens()
const head = (object: string) => ({ id: `simulated-${counts.turns}`, object, created: 0, model: "simulated" })
const usage = (prompt: number, sampled: number) => ({
  prompt_tokens: prompt,
  completion_tokens: sampled,
  total_tokens: prompt + sampled,
})

async function chat({ messages }: { messages: ReadonlyArray<ChatMessage> }) {
  const message = await turn(inMessages.read(messages), inMessages)
  const choice = { index: 0, message, logprobs: null, finish_reason: "tool_calls" in message ? "tool_calls" : "stop" }
  return { ...head("chat.completion"), choices: [choice], usage: usage(60 * messages.length, 40) }
}

/** As vLLM does, it sends the prompt's ids back. */
async function complete({ prompt }: { prompt: string | ReadonlyArray<number> }) {
  if (typeof prompt === "string")
    return { ...head("text_completion"), choices: [{ index: 0, text: await turn(inText.read(prompt), inText) }] }
  counts.longestPrompt = Math.max(counts.longestPrompt, prompt.length)
  const ids = await turn(tokens.read(prompt), tokens)
  const logprobs = { token_logprobs: ids.map((id) => Math.fround(-(1 + (id % 97)) / 89)) }
  const choice = { index: 0, text: "", logprobs, finish_reason: "stop", prompt_token_ids: prompt, token_ids: ids }
  return { ...head("text_completion"), choices: [choice], usage: usage(prompt.length, ids.length) }
}

function takeTally(): Tally {
  const tally = { ...counts, servers: servers.size }
  counts = noWork()
  servers.clear()
  return tally
}

const routes: Readonly<Record<string, (body: never) => unknown>> = {
  "/v1/chat/completions": chat,
  "/v1/completions": complete,
  "/v1/models": () => ({ object: "list", data: [{ id: "simulated", root: TOKENIZER, max_model_len: 262_144 }] }),
  "/detokenize": (body: { tokens: ReadonlyArray<number> }) => ({ prompt: tokens.decode(body.tokens) }),
  "/script": (body: Script) => (script = body),
  "/tally": takeTally,
}

const server = createServer({ keepAliveTimeout: 600_000, requestTimeout: 0 }, (request, response) => {
  const chunks: Array<Buffer> = []
  request.on("data", (chunk) => chunks.push(chunk))
  request.on("end", async () => {
    const [route, body] = [routes[request.url ?? ""], Buffer.concat(chunks)]
    counts.requestBytes += body.length
    const reply = JSON.stringify((await route?.(JSON.parse(body.toString() || "{}") as never)) ?? {})
    response.writeHead(route ? 200 : 404, {
      "content-type": "application/json",
      "content-length": Buffer.byteLength(reply),
    })
    response.end(reply)
  })
})
server.listen({ host: "127.0.0.1", port: 0, backlog: 65_535 }, () => {
  console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`)
})
// A parent with a channel to it takes it along when it ends.
process.on("disconnect", () => process.exit(0))
