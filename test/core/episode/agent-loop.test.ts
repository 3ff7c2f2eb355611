import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { parseArguments } from "../../../core/episode/tool-calls.ts"
import { exportEpisode, hermes } from "../../../core/index.ts"
import { remoteMcp } from "../../support/http.ts"
import { byteTokenizer, call, observations, playFile, scripted } from "../../support/scripted.ts"

const play = (file, script, options) => Effect.runPromise(playFile(file, scripted(script), options))
const tool = (name, run) => ({ name, description: "", run })
const echo = tool("echo", ({ text }) => text)

it("runs a turn's calls at once, and gives their results in the order of the calls", async () => {
  const second = Promise.withResolvers()
  const tools = [tool("first", () => second.promise), tool("second", () => second.resolve("one") ?? "two")]
  const { episode } = await play({ tools }, [call("first") + call("second")])
  expect(observations(episode)).toEqual(["one", "two"])
  expect(episode.messages.slice(2, 4).map((each) => each.tool_call_id)).toEqual(
    episode.messages[1].tool_calls.map(({ id }) => id),
  )
})

it("keeps the digits of an integer that a float would round", async () => {
  const { episode } = await play({ tools: [echo] }, [
    call("echo", { text: "x", id: 0 }).replace("0", "9007199254740993"),
  ])
  const { arguments: written } = episode.messages[1].tool_calls[0].function
  expect(JSON.stringify(parseArguments(written))).toBe('{"text":"x","id":9007199254740993}')
})

it("puts the system's text in the first user turn when the template refuses a system turn", async () => {
  const refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}"
  const config = { ...byteTokenizer.config, chat_template: refusal + byteTokenizer.config.chat_template }
  const engine = scripted([], { format: hermes({ ...byteTokenizer, config }) })
  const { episode } = await Effect.runPromise(playFile({ tools: [echo] }, engine))
  expect(String.fromCharCode(...episode.sequences[0].promptIds)).toMatch(/^.user\nYou can use these tools.*\n\nGo\./s)
})

it("refuses the calls past a turn's limit", async () => {
  const { episode } = await play({ tools: [echo], limits: { callsPerTurn: 1 } }, [
    call("echo", { text: "a" }).repeat(2),
  ])
  expect(observations(episode)).toEqual(["a", expect.stringMatching(/Not run/)])
})

it("shortens a long observation, and keeps both ends", async () => {
  const file = { tools: [echo], limits: { observationCharacters: 8 } }
  const { episode } = await play(file, [call("echo", { text: `head${"-".repeat(92)}tail` })])
  expect(observations(episode)).toEqual(["head\n[92 characters left out]\ntail"])
})

it("makes no call from a turn that was cut short", async () => {
  const { episode } = await play({ tools: [echo], limits: { tokens: 80 } }, [call("echo", { text: "a" }).repeat(2)])
  expect(episode.stop).toBe("token_limit")
  expect(observations(episode)).toEqual([])
})

it("lets a tool end the episode, and shares state within one episode alone", async () => {
  const submit = tool("submit", (_, { state }) => {
    state.count = (state.count ?? 0) + 1
    return { text: "ok", end: true }
  })
  const file = { tools: [submit], stateless: true, evaluators: [({ state }) => state.count === 1] }
  const { episodes } = await play(file, [call("submit")], { samples: 3, environments: 1 })
  expect(episodes).toMatchObject(Array(3).fill({ stop: "tool_ended", reward: 1 }))
})

it.for([
  ["a tool's output", { tools: [tool("peek", () => "42")], limits: { turns: 1 } }, [call("peek")]],
  ["the prompt", { instruction: [{ role: "assistant", content: "42" }], limits: { tokens: 1 } }, [""]],
  ["a thought", {}, ["<think>42</think>"]],
])("takes no answer from %s", async ([, file, script]) => {
  const { episode } = await play(
    { ...file, evaluators: [{ type: "answer", equals: 42, compare: "lastNumber" }] },
    script,
  )
  expect(episode.reward).toBe(0)
})

it("takes secrets out of tool output before it becomes tokens", async () => {
  const { url } = await remoteMcp()
  const mcpServers = { remote: { url, shared: true, headers: { Authorization: "Bearer ${TOKEN}" } } }
  const { episode } = await play({ mcpServers }, [call("send")], { source: { variables: { TOKEN: "hunter2-abc" } } })
  expect(observations(episode)).toEqual(["sent with Bearer [secret]"])
  expect(String.fromCharCode(...episode.sequences[0].responseIds)).toContain("Bearer [secret]")
})

it("prefixes only the tools that two servers share", async () => {
  const remote = { url: (await remoteMcp()).url, shared: true }
  const file = { mcpServers: { a: remote, b: remote }, tools: ["b__add", echo] }
  const { episode } = await play(file, [call("b__add", { a: 1, b: 2 }) + call("a__add")])
  expect(observations(episode)).toEqual(["3", expect.stringMatching(/Unknown tool.*b__add, echo/)])
})

it("lets no change to a function's arguments, or to an episode's messages, reach another episode", async () => {
  const prepare = { function: ({ state }, { stock }) => Object.assign(state, { stock }), arguments: { stock: [1, 2] } }
  function run({ state, messages }, { seen }) {
    const isFresh = state.stock.pop() === 2 && seen.push(0) === 1 && messages[0].content === "Go."
    messages[0].content += "!"
    return isFresh
  }
  const file = {
    dataset: [{ n: 1 }, { n: 2 }],
    hooks: { prepare },
    evaluators: [{ type: "function", run, arguments: { seen: [] } }],
  }
  const { episodes } = await play(file, ["done"], { samples: 2, environments: 1 })
  expect(episodes.map(({ reward }) => reward)).toEqual([1, 1, 1, 1])
})

it("exports any log-probability as a number that gives its 32 bits back", () => {
  const bits = Uint32Array.from({ length: 200_000 }, (_, at) => 0x80000000 + at * 10_007)
  const powers = Array.from({ length: 40 }, (_, at) => -(10 ** (at - 30)))
  const logprobs = Float32Array.from([...new Float32Array(bits.buffer), ...powers, 0])
  const none = new Int32Array()
  const [exported] = exportEpisode({
    sequences: [{ promptIds: none, responseIds: none, mask: none, versions: none, logprobs }],
  }).sequences
  expect(exported.logprobs.filter((value, at) => Math.fround(value) !== logprobs[at])).toEqual([])
})

it("holds a function that blocks, and is not async, to its time limit", async () => {
  const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100) === "timed-out"
  const evaluators = [{ type: "function", run: block, seconds: 0.02 }]
  const file = { tools: [tool("block", block)], evaluators, limits: { toolSeconds: 0.02 } }
  const { episode } = await play(file, [call("block")])
  expect([episode.reward, ...observations(episode)]).toEqual([0, "Error: The call ran out of time."])
})

it("lets a function set its context's row and signal", async () => {
  function run(context) {
    const [row, signal] = [{ n: 2 }, AbortSignal.any([context.signal])]
    Object.assign(context, { row, signal })
    return context.row === row && context.signal === signal
  }
  expect((await play({ evaluators: [run] }, [])).episode.reward).toBe(1)
})

it("gives a user's engine, and the reader of an episode, ids in buffers of their own", async () => {
  const script = [call("echo", { text: "x" }), "done"]
  const handedOn = (ids) => new Int32Array(structuredClone(ids.buffer, { transfer: [ids.buffer] }))
  const { generate } = scripted(script)
  const engine = scripted(script, { generate: (asked) => generate({ ...asked, prompt: handedOn(asked.prompt) }) })
  const { episodes } = await Effect.runPromise(playFile({ tools: [echo] }, engine, { samples: 2 }))
  const [{ promptIds, responseIds }] = (await play({ tools: [echo] }, script)).episode.sequences
  expect(episodes.map(({ sequences: [own] }) => [own.promptIds, own.responseIds].map(handedOn))).toEqual(
    Array(2).fill([promptIds, responseIds]),
  )
})

it("lets no change that a chat engine makes to its request reach another episode", async () => {
  const seen = []
  const complete = ({ messages, tools }) =>
    Effect.sync(() => {
      messages[0].content += "!"
      tools[0].parameters.required.push("why")
      seen.push([messages[0].content, ...tools[0].parameters.required])
      return { reply: { role: "assistant", content: "done" }, cutShort: false, promptTokens: 1, tokens: 1 }
    })
  const tools = [{ ...echo, inputSchema: { type: "object", required: ["text"] } }]
  await Effect.runPromise(playFile({ tools }, { kind: "chat", complete }, { samples: 2, environments: 1 }))
  expect(seen).toEqual(Array(2).fill(["Go.!", "text", "why"]))
})

it("exports the shape that trainers read", async () => {
  const { episode } = await play({ name: "t", tools: [echo] }, [call("echo", { text: "é" }), "done"])
  const { sequences, ...rest } = JSON.parse(JSON.stringify(exportEpisode(episode)))
  expect(Object.keys(rest).sort()).toEqual("fault group id messages reward split step stop task verdicts".split(" "))
  const [{ mask, logprobs, versions, responseIds, media }] = sequences
  expect(mask.join("")).toMatch(/^1+0+1{5}$/)
  expect(responseIds).toHaveLength(mask.length)
  expect(logprobs).toEqual(mask.map((sampled) => (sampled ? -0.5 : null)))
  expect(versions).toEqual(mask.map((sampled) => (sampled ? 7 : null)))
  expect(media).toEqual([])
})
