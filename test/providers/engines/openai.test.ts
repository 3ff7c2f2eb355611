/** The openai engine against a mock of the chat API. */
import * as Effect from "effect/Effect"
import { afterEach, expect, it, vi } from "vitest"
import { openaiEngine } from "../../../providers/engines/openai.ts"
import { chatApi, jsonApi, listen } from "../../support/http.ts"
import { onPlatform } from "../../support/machine.ts"
import { observations, playFile } from "../../support/scripted.ts"

const tools = [{ name: "double", description: "Doubles.", run: ({ n }) => String(n * 2) }]
const play = async ({ url }, file = {}) =>
  (
    await onPlatform(
      Effect.flatMap(openaiEngine({ engineUrl: url, model: "m" }), (api) => playFile({ tools, ...file }, api)),
    )
  ).episode

afterEach(() => vi.unstubAllEnvs())

it("plays an episode in messages, and records no tokens", async () => {
  const api = await chatApi([["double", '{"n": 21}'], "42"])
  const episode = await play(api, { evaluators: [{ type: "answer", equals: 42 }] })
  expect(episode).toMatchObject({ reward: 1, stop: "answered", sequences: [] })
  expect(api.requests[1].body).toMatchObject({
    model: "m",
    tools: [{ type: "function", function: { name: "double" } }],
    messages: [{ role: "user" }, { tool_calls: [{ id: "c" }] }, { role: "tool", tool_call_id: "c", content: "42" }],
  })
})

it("tells the agent of its broken JSON, and does not send that back to the API", async () => {
  const api = await chatApi([["double", '{"n":'], "sorry"])
  const episode = await play(api)
  expect(observations(episode)).toEqual([expect.stringMatching(/Malformed call/)])
  expect(episode.messages[1].tool_calls[0].function.arguments).toBe('{"n":')
  expect(api.requests[1].body.messages[1].tool_calls[0].function.arguments).toBe("{}")
})

it("adapts to an API that wants max_completion_tokens and no seed", async () => {
  const api = await jsonApi(({ body }) => {
    if ("max_tokens" in body) return [400, { error: "Use 'max_completion_tokens' instead." }]
    if ("seed" in body) return [400, { error: 'Unknown name "seed"' }]
    return { choices: [{ message: { content: "cut" }, finish_reason: "length" }] }
  })
  expect(await play(api)).toMatchObject({ stop: "token_limit", retried: [] })
})

it("asks for a shorter turn when only the room that it asked for does not fit", async () => {
  const api = await jsonApi(({ body }) =>
    body.max_tokens > 600
      ? [400, { error: "'max_tokens' is too large. This model's maximum context length is 700 tokens." }]
      : { choices: [{ message: { content: "fits" }, finish_reason: "stop" }] },
  )
  expect(await play(api)).toMatchObject({ stop: "answered" })
})

it("sends the key, and keeps it out of a fault's message", async () => {
  vi.stubEnv("OPENAI_API_KEY", "sk-made-up")
  const episode = await play(await jsonApi(({ headers }) => [401, { error: `Wrong key: ${headers.authorization}` }]))
  expect(episode.fault.message).toContain("Wrong key: Bearer [secret]")
})

it("waits out a rate limit for as long as it is told to, and meanwhile says that the engine is full", async () => {
  let refusals = 6
  const { url } = await listen((_, response) => {
    if (refusals-- > 0) response.writeHead(429, { "retry-after": "0.1" }).end()
    else response.end(JSON.stringify({ choices: [{ message: { content: "done" } }] }))
  })
  let engine = {}
  const play = (opened) => {
    engine = opened
    return playFile({}, opened)
  }
  const played = onPlatform(Effect.flatMap(openaiEngine({ engineUrl: url, model: "m" }), play))
  await expect.poll(() => Effect.runSync(engine.load), { interval: 5 }).toEqual({ running: 0, waiting: 1 })
  expect((await played).episode).toMatchObject({ reward: 1, retried: [] })
  expect(Effect.runSync(engine.load)).toBeUndefined()
})
