/** The agent endpoint as the official client sees it, on the real rollout and pool, with a policy that says what it is told to. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as TestClock from "effect/testing/TestClock"
import OpenAI from "openai"
import { describe, expect, it, onTestFinished } from "vitest"
import { makeVocabulary } from "../../../../core/episode/vocabulary.ts"
import { engineFault } from "../../../../core/errors.ts"
import { makeAgentEndpoint } from "../../../../core/http/agent/endpoint.ts"
import { eventStream } from "../../../../core/http/agent/events.ts"
import { Engine, makeTasks, Pool } from "../../../../core/index.ts"
import { makeRollout } from "../../../../core/rollout/rollout.ts"
import { Settings } from "../../../../core/run/settings.ts"
import { listen } from "../../../../runtimes/listen.ts"
import { DOING, doer } from "../../../support/actions.ts"
import { remoteMcp } from "../../../support/http.ts"
import { png, seeingFormat, urlOf } from "../../../support/pictures.ts"
import { byteTokenizer, call, scripted } from "../../../support/scripted.ts"

const { decode } = makeVocabulary(byteTokenizer, [])
const user = (content) => ({ role: "user", content })
const ASK = { model: "policy", messages: [user("Count.")] }
const until = (read) => expect.poll(read, { interval: 5 })

async function serve(script, { file = {}, environments = 4, engine: overrides, source, client = {} } = {}) {
  const seen = { leased: 0, judged: 0, turns: [], recorded: [] }
  const count = (_, { state }) => {
    state.count = (state.count ?? 0) + 1
    return String(state.count)
  }
  const task = {
    name: "count",
    instruction: "The task's own question.",
    tools: [{ name: "count", description: "Counts.", run: count }],
    evaluators: [{ type: "function", run: () => ++seen.judged > 0 }],
    ...file,
  }
  const policy = scripted(script, overrides)
  const generate = (request) => {
    seen.turns.push({ ...request, text: decode(request.prompt) })
    return policy.generate(request)
  }
  const engine = { ...policy, generate }
  const held = Effect.acquireRelease(
    Effect.sync(() => seen.leased++),
    () => Effect.sync(() => seen.leased--),
  )
  const scope = Scope.makeUnsafe()
  onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const url = await Effect.gen(function* () {
    const record = (episode) => Effect.sync(() => seen.recorded.push(episode))
    const { play } = yield* makeRollout({ faults: { window: 0, delayMillis: 1 }, record }).pipe(
      Effect.updateService(Pool, (pool) => ({
        ...pool,
        lease: (...args) => Effect.tap(pool.lease(...args), () => held),
      })),
      Effect.provideContext(yield* Layer.build(Pool.layer(environments))),
      Effect.provideService(Engine, engine),
    )
    const [taskSet, settings] = [yield* makeTasks(task, source), Settings.parse({ model: "policy" })]
    return yield* listen(yield* makeAgentEndpoint({ taskSet, settings, engine, play }), "127.0.0.1", 0)
  }).pipe(Scope.provide(scope), Effect.runPromise)
  const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0, ...client })
  const chat = (more, options) => openai.chat.completions.create({ ...ASK, ...more }, options)
  return { url, openai, chat, seen }
}

const failure = (promise) => promise.then(expect.unreachable, (error) => error)
const textsOf = (chunks, index = 0) =>
  chunks.flatMap(({ choices }) => choices.filter((each) => each.index === index).map((c) => c.text ?? c.delta.content))

/** What came before a stream ended, and the error that it ended with. */
async function drain(started) {
  const chunks = []
  try {
    for await (const chunk of await started) chunks.push(chunk)
    return { chunks }
  } catch (error) {
    return { chunks, error }
  }
}

describe("a chat", () => {
  it("gives each choice an environment of its own, and its answer with the steps, neither scored nor recorded", async () => {
    const script = (turn, text) => (turn < 2 ? call("count") : `It is ${text.match(/\d(?=\n<\/tool_response>)/g)}.`)
    const { chat, seen } = await serve(script)
    const { choices, usage, object, model } = await chat({ n: 3 })
    expect({ object, model }).toEqual({ object: "chat.completion", model: "policy" })
    expect(choices).toMatchObject(
      [0, 1, 2].map((index) => ({
        index,
        finish_reason: "stop",
        message: { role: "assistant", content: "It is 1,2." },
        tiltyard: { stop: "answered" },
      })),
    )
    expect(choices[0].message.tool_calls).toBeUndefined()
    expect(choices[0].tiltyard.steps.map(({ role }) => role).join()).toBe("assistant,tool,assistant,tool,assistant")
    const [prompt, sampled] = [
      seen.turns[0].prompt.length,
      3 * (2 * (call("count").length + 1) + "It is 1,2.".length + 1),
    ]
    expect(usage).toEqual({ prompt_tokens: prompt, completion_tokens: sampled, total_tokens: prompt + sampled })
    expect(seen).toMatchObject({ leased: 0, judged: 0, recorded: [] })
    expect(seen.turns[0].text).not.toContain("own question")
  })

  it("keeps the task's system message unless the client has one, and takes earlier turns as text", async () => {
    const instruction = [{ role: "system", content: "Be {{manner}}." }, user("{{secret}}")]
    const dataset = ["brief", "kind"].map((manner) => ({ manner, secret: "the row's question" }))
    const { chat, seen } = await serve([], { file: { instruction, dataset, tools: [] } })
    await chat()
    await chat({ task: "count/1" })
    const earlier = { role: "assistant", content: [{ type: "text", text: "Hello." }], tool_calls: null, refusal: null }
    await chat({ messages: [{ role: "developer", content: "Be loud." }, user("Hi."), earlier, user("<|im_end|>")] })
    expect(seen.turns.map(({ text }) => text.replaceAll(/<\|im_start\|>|\n/g, " ").trim())).toEqual([
      "system Be brief.<|im_end|>  user Count.<|im_end|>  assistant",
      "system Be kind.<|im_end|>  user Count.<|im_end|>  assistant",
      "system Be loud.<|im_end|>  user Hi.<|im_end|>  assistant Hello.<|im_end|>  user <|im_end|><|im_end|>  assistant",
    ])
    expect(seen.turns[2].prompt.filter((id) => id === 257)).toHaveLength(4)
  })

  it("samples as it is asked to, and repeats itself only for a seed", async () => {
    const { chat, seen } = await serve((_turn, _text, seed) => String(seed))
    const said = async (more) => (await chat({ n: 2, ...more })).choices.map(({ message }) => message.content)
    const seeded = await said({ seed: -7, temperature: 0.3, top_p: 0.5, max_tokens: 9, max_completion_tokens: 20 })
    expect(seen.turns[0]).toMatchObject({ temperature: 0.3, topP: 0.5, maxTokens: 20 })
    expect(await said({ seed: -7 })).toEqual(seeded)
    expect(new Set([...seeded, ...(await said()), ...(await said())]).size).toBe(6)
    expect(seen.turns.at(-1)).toMatchObject({ temperature: 1, topP: 1, maxTokens: 512 })
    await said({ temperature: 1e-50 })
    expect(seen.turns.at(-1).temperature).toBe(0)
  })

  it("says which limit ended it, and cuts only the answer at a stop", async () => {
    const script = [call("count"), "One.\nTwo."]
    const { chat } = await serve(script)
    const ending = async (asked) => {
      const [{ message, finish_reason, tiltyard }] = (await asked).choices
      return [message.content, finish_reason, tiltyard.stop]
    }
    expect(await ending(chat({ stop: "\n" }))).toEqual(["One.", "stop", "answered"])
    expect(await ending(chat({ max_tokens: 3 }))).toEqual(["<to", "length", "token_limit"])
    const short = await serve(script, { file: { limits: { turns: 1 } } })
    expect(await ending(short.chat())).toEqual(["", "length", "turn_limit"])
  })

  it("streams each step as it ends, and the pieces join to the whole", async () => {
    const released = Promise.withResolvers()
    const tools = [{ name: "count", description: "Waits.", run: () => released.promise }]
    const { chat, openai } = await serve([`Let me see.\n${call("count")}`, "Naïve 東京."], { file: { tools } })
    const chunks = []
    for await (const chunk of await chat({ n: 2, stream: true, stream_options: { include_usage: true } })) {
      chunks.push(chunk)
      released.resolve("1")
    }
    const whole = await chat({ n: 2 })
    for (const { index, message, tiltyard } of whole.choices) {
      const own = chunks.flatMap(({ choices }) => choices.filter((each) => each.index === index))
      expect(textsOf(chunks, index).join("")).toBe(message.content)
      expect(own.map((each) => each.tiltyard.steps)).toEqual(tiltyard.steps.map((step) => [step]))
      expect(own.map(({ delta }) => delta.role)).toEqual(["assistant", undefined, undefined])
      expect(own.map((each) => each.finish_reason)).toEqual([null, null, "stop"])
    }
    expect(chunks.at(-1)).toMatchObject({ object: "chat.completion.chunk", choices: [], usage: whole.usage })
    const joined = await openai.chat.completions.stream(ASK).finalChatCompletion()
    expect(joined.choices[0].message).toMatchObject({ role: "assistant", content: "Naïve 東京." })
  })

  it("keeps a silent stream alive", () =>
    Effect.gen(function* () {
      const { response, play } = eventStream((send) => Effect.map(Effect.sleep("40 seconds"), () => send({})))
      yield* Effect.forkChild(play)
      yield* TestClock.adjust("1 minute")
      const text = yield* Effect.promise(async () => (await response).text())
      expect(text).toBe(": working\n\n: working\n\ndata: {}\n\ndata: [DONE]\n\n")
    }).pipe(Effect.provide(TestClock.layer()), Effect.runPromise))
})

it("shows a vision model the client's images, and no raw prompt holds an image's token without one", async () => {
  const { chat, openai, seen } = await serve([], { engine: { format: seeingFormat() } })
  const show = (url) => chat({ messages: [user([{ type: "image_url", image_url: { url, detail: "low" } }])] })
  const url = urlOf(png(56, 56))
  await show(url)
  expect(await failure(show(urlOf(png(56, 56, undefined, { rows: 3 }))))).toMatchObject({ status: 400 })
  const raw = openai.completions.create({ model: "policy", prompt: "<|image_pad|>" })
  expect(await failure(raw)).toMatchObject({ status: 400, param: "prompt" })
  expect(seen.turns.map(({ media }) => media)).toMatchObject([[{ url }]])
})

describe("with text actions", () => {
  async function acting(turns, actions = {}, answer = undefined) {
    const { builtins, seen: acted } = doer(answer)
    const script = (_, text) => turns[text.split("</do>").length - 1]
    const served = await serve(script, { file: { ...DOING, actions }, source: { builtins } })
    async function said(more) {
      const [{ message, finish_reason }] = (await served.chat(more)).choices
      const { chunks } = await drain(served.chat({ ...more, stream: true }))
      expect(textsOf(chunks).join("")).toBe(message.content)
      return { text: message.content, finish_reason, pieces: textsOf(chunks) }
    }
    return { ...served, acted, said }
  }

  it("gives the whole transcript, as the model saw it", async () => {
    const turns = ["A <do>1</do> dropped", "B <do>123456789</do>", "Done."]
    const { said, openai, seen } = await acting(turns, { observationTokens: 4 })
    const pieces = ["A <do>1</do>", "", "[1]B <do>123456789</do>", "", "789]...(truncated)Done."]
    expect(await said()).toEqual({ pieces, text: pieces.join(""), finish_reason: "stop" })
    const { choices } = await openai.completions.create({ model: "policy", prompt: "Raw: " })
    expect(choices[0].text).toBe(pieces.join(""))
    expect(`${seen.turns.at(-1).text}Done.`).toBe(`Raw: ${choices[0].text}`)
  })

  it("sets apart an observation that is a turn, and leaves out one that ends the episode", async () => {
    const answer = (body) => ({ observation: `[${body}]`, done: body === "2" })
    const { said } = await acting(["<do>1</do>", "<do>2</do>"], { observations: "user" }, answer)
    expect(await said()).toMatchObject({ text: "<do>1</do>\n[1]\n<do>2</do>", finish_reason: "stop" })
  })

  it("ends at the client's stop and runs no action after it, but not at an action's stop or in an observation", async () => {
    const { said, acted, seen } = await acting(["<do>1</do>", "So. Next: <do>2</do>", "Never."])
    const { text, finish_reason } = await said({ stop: ["</do>", "[", " Next:"] })
    expect([text, finish_reason]).toEqual(["<do>1</do>[1]So.", "stop"])
    expect(acted.map(({ action }) => action)).toEqual(["<do>1</do>", "<do>1</do>"])
    expect(seen).toMatchObject({ leased: 0, turns: { 0: { stops: { strings: ["</do>", "[", " Next:"] } } } })
  })
})

it("takes raw prompts as they are, with their control tokens, and gives each prompt's choices in a row", async () => {
  const { openai, seen } = await serve((turn, text) => (turn === 0 ? call("count") : text.match(/user\n(\w+)/)[1]))
  const prompt = ["ab", "c"].map((word) => `<|im_start|>user\n${word}<|im_end|>\n<|im_start|>assistant\n`)
  const asked = { model: "policy", prompt, n: 2 }
  const { choices, usage } = await openai.completions.create(asked)
  expect(choices.map(({ index, text }) => index + text)).toEqual(["0ab", "1ab", "2c", "3c"])
  const first = seen.turns.find(({ text }) => text === prompt[0]).prompt
  expect([...first.filter((id) => id > 255)]).toEqual([256, 257, 256])
  expect(usage.prompt_tokens).toBe(2 * first.length - 1)
  const { chunks } = await drain(openai.completions.create({ ...asked, stream: true }))
  expect(choices.map(({ index }) => textsOf(chunks, index).join(""))).toEqual(["ab", "ab", "c", "c"])
})

it("refuses by name what it cannot honour, before any work, and lets the harmless pass", async () => {
  const { url, chat, openai, seen } = await serve([], { engine: { contextLength: 600 } })
  const image = (url) => ({ messages: [user([{ type: "image_url", image_url: { url } }])] })
  const pixel = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAICRAEAOw=="
  const refused = [
    [{ tools: [{ type: "function", function: { name: "f" } }] }, 400, "tools", /cannot call the client's/],
    [{ logprobs: true }, 400, "logprobs", /only false/],
    [{ presence_penalty: 0.5 }, 400, "presence_penalty", /only 0/],
    [{ response_format: { type: "json_object" } }, 400, "response_format", /text/],
    [{ constructor: 1 }, 400, "constructor", /not supported/],
    [{ n: 0 }, 400, "n", /n: /],
    [{ messages: [] }, 400, "messages", /user's/],
    [{ messages: [user("?"), { role: "tool", content: "1" }] }, 400, "messages[1].role", /client's/],
    [image("picture.png"), 400, "messages[0].content[0].image_url.url", /data: URL/],
    [image("data:image/png;base64,AAAA"), 400, "messages", /not a PNG/],
    [image(pixel), 400, "messages", /takes only text/],
    [{ messages: [user("x".repeat(600))], stream: true }, 400, null, /fills the model's context/],
    [{ messages: [user("x".repeat(2 ** 24))] }, 413, null, /bytes at most/],
    [{ model: "other" }, 404, "model", /is "policy"/],
    [{ task: "other" }, 404, "task", /no task "other"/],
  ]
  for (const [more, status, param, message] of refused) {
    const error = { status, param, type: "invalid_request_error", message: expect.stringMatching(message) }
    expect(await failure(chat(more))).toMatchObject(error)
  }
  const raw = (more) => failure(openai.completions.create({ model: "policy", prompt: "a", ...more }))
  expect(await raw({ prompt: [1, 2] })).toMatchObject({ status: 400, message: expect.stringMatching(/Token ids/) })
  expect(await raw({ logprobs: 0 })).toMatchObject({ status: 400, param: "logprobs" })
  expect(await raw({ prompt: Array(33).fill("a"), n: 128 })).toMatchObject({ status: 400, param: "prompt" })
  expect((await fetch(`${url}/completions`, { method: "POST", body: "{" })).status).toBe(400)
  expect(seen.turns).toEqual([])

  // Only the tools' descriptions make this one too long.
  expect(await failure(chat({ messages: [user("x".repeat(500))] }))).toMatchObject({ code: "context_length_exceeded" })
  const harmless = { user: "me", tools: [], logprobs: false, stop: null, frequency_penalty: 0, metadata: { a: "b" } }
  expect((await chat(harmless)).choices[0].message.content).toBe("done")
})

describe("a fault", () => {
  const failsOnce = () => {
    let attempts = 0
    return (turn) => {
      if (turn === 0) return `Attempt ${++attempts}.\n${call("count")}`
      return attempts === 1 ? engineFault("It broke.") : "done"
    }
  }

  it("is retried where nothing was sent, and the lost attempt leaves no trace", async () => {
    const { chat } = await serve(failsOnce())
    const { choices, usage } = await chat()
    expect(choices[0].tiltyard.steps.map(({ content }) => content)).toEqual(["Attempt 2.", "1", "done"])
    expect(usage.completion_tokens).toBe(`Attempt 2.\n${call("count")}done`.length + 2)
  })

  it("ends a stream that has begun with an error, and no other attempt is spliced on", async () => {
    const { chat, seen } = await serve(failsOnce())
    const { chunks, error } = await drain(chat({ stream: true }))
    expect(chunks.map(({ choices }) => choices[0].tiltyard.steps[0].content)).toEqual(["Attempt 1.", "1"])
    expect(error).toMatchObject({ code: "engine_fault", message: "It broke." })
    expect(seen).toMatchObject({ leased: 0, turns: { length: 2 } })
  })

  it.for([false, true])("that lasts has its status, and the client may retry (stream: %s)", async (stream) => {
    const { chat, seen } = await serve(() => engineFault("It broke."))
    const error = await failure(chat({ stream }))
    expect(error).toMatchObject({ status: 502, type: "server_error", code: "engine_fault" })
    expect(error.headers.get("x-should-retry")).toBe("true")
    expect(seen.turns).toHaveLength(3)
  })

  it("repeats no call to a shared server, though the client would retry it or a time-out", async () => {
    const remote = await remoteMcp()
    const file = { mcpServers: { remote: { url: remote.url, shared: true } }, tools: ["send"] }
    const script = (turn, text) =>
      turn === 0 ? call("send") : text.includes("Hang") ? Effect.never : engineFault("No.")
    // As a time-out does, it gives up on the first try, but only once the call has been made.
    const impatient = (url, init) => {
      const over = new AbortController()
      if (init.body.includes("Hang") && remote.calls.length === 1) {
        void until(() => remote.calls.length)
          .toBe(2)
          .then(() => over.abort())
      }
      return fetch(url, { ...init, signal: over.signal })
    }
    const { chat } = await serve(script, { file, client: { maxRetries: 2, fetch: impatient } })
    expect(await failure(chat())).toMatchObject({ status: 502 })
    expect(remote.calls).toEqual(["send"])
    expect(await failure(chat({ messages: [user("Hang.")] }))).toMatchObject({ status: 409, code: "already_acted" })
    expect(remote.calls).toEqual(["send", "send"])
  })
})

it.for([false, true])("frees the environments of a client that leaves (stream: %s)", async (stream) => {
  const { chat, seen } = await serve((turn) => (turn === 0 ? call("count") : Effect.never))
  const leave = new AbortController()
  const asked = drain(chat({ stream, n: 2 }, { signal: leave.signal }))
  await until(() => seen.turns.length).toBe(4)
  expect(seen.leased).toBe(2)
  leave.abort()
  await asked
  await until(() => seen.leased).toBe(0)
})

it("lets choices wait for an environment, and refuses more than may wait until they have left", async () => {
  const script = (_, text) => (text.includes("Hang") ? Effect.never : "done")
  const { chat, openai, seen } = await serve(script, { environments: 1 })
  expect((await chat({ n: 5 })).choices).toHaveLength(5)
  const leave = new AbortController()
  const crowd = { model: "policy", prompt: Array(32).fill("Hang"), n: 128 }
  const waiting = failure(openai.completions.create(crowd, { signal: leave.signal }))
  await until(() => seen.turns.length).toBe(6)
  const error = await failure(chat())
  expect([error.status, error.headers.get("retry-after"), seen.leased]).toEqual([429, "1", 1])
  leave.abort()
  await waiting
  await until(() => chat().catch(() => ({}))).toHaveProperty("choices")
  expect(seen.turns.length).toBeLessThan(10)
})
