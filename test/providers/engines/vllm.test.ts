/** The vllm engine against a mock of vLLM's server. No test here runs vLLM itself. */
import * as Effect from "effect/Effect"
import { expect, it } from "vitest"
import { vllmEngine } from "../../../providers/engines/vllm.ts"
import { jsonApi, listen } from "../../support/http.ts"
import { folderWith, onPlatform } from "../../support/machine.ts"
import { byteTokenizer, call, END, playFile, sampling } from "../../support/scripted.ts"

const choice = (ids, more = {}) => ({
  choices: [
    {
      text: "never read",
      token_ids: ids,
      logprobs: { token_logprobs: ids.map(() => -0.25) },
      finish_reason: "stop",
      ...more,
    },
  ],
})
const said = (text) => [...new TextEncoder().encode(text), END]

const tokenizerFolder = () =>
  folderWith({
    "tokenizer.json": JSON.stringify(byteTokenizer.tokenizer),
    "tokenizer_config.json": JSON.stringify(byteTokenizer.config),
  })

async function serve(complete, suffix = "") {
  const models = { data: [{ id: "policy", root: tokenizerFolder(), max_model_len: 5000 }] }
  const { url, requests } = await jsonApi(({ path, body }) =>
    path === "/v1/models" ? models : body ? complete(body) : [404, {}],
  )
  const engine = vllmEngine({ engineUrl: url + suffix })
  const play = (file = {}) => onPlatform(Effect.flatMap(engine, (opened) => playFile(file, opened)))
  return { engine, play, requests }
}

it.for(["", "/v1", "/v1/"])("sends and keeps token ids, at an address that ends in %j", async (suffix) => {
  const turns = [said(call("look")), said("done")]
  const { play, requests } = await serve(({ prompt }) => choice(turns.shift(), { prompt_token_ids: prompt }), suffix)
  const { episode } = await play({ tools: [{ name: "look", description: "", run: () => "seen" }] })

  const [{ promptIds, responseIds, mask, logprobs }] = episode.sequences
  const [, first, second] = requests
  expect(first.path).toBe("/v1/completions")
  expect(first.body).toMatchObject({ model: "policy", prompt: [...promptIds], stop_token_ids: [END], top_k: 0 })
  expect([...second.body.prompt, ...said("done")]).toEqual([...promptIds, ...responseIds])
  expect([...logprobs]).toEqual([...mask].map((sampled) => (sampled ? -0.25 : Number.NaN)))
})

it.for([
  ["a server too old to return ids", choice([END], { token_ids: undefined }), /from version 0.10.2/],
  ["another prompt than was sent", choice([END], { prompt_token_ids: [1] }), /another prompt/],
  ["a stop on another model's token", choice([65]), /Is that its model\?/],
  ["an aborted request", choice([65], { finish_reason: "abort" }), /unexpected reply/],
  ["a refusal", [401, { error: "Unauthorized" }], /answered 401/],
])("%s is a fault", async ([, reply, message]) => {
  const { episode } = await (await serve(() => reply)).play()
  expect(episode).toMatchObject({ reward: null, fault: { by: "engine", message: expect.stringMatching(message) } })
})

it("scores an episode whose context is full", async () => {
  const full = [400, { error: { message: "This model's maximum context length is 5000 tokens." } }]
  expect((await (await serve(() => full)).play()).episode).toMatchObject({ stop: "token_limit", reward: 1 })
})

it("asks a busy server again, and keeps the environment", async () => {
  const replies = [[503, {}], [429, {}], choice(said("done"))]
  expect((await (await serve(() => replies.shift())).play()).episode).toMatchObject({ reward: 1, retried: [] })
})

it("gives no log-probabilities where vLLM's are not those that it sampled from", async () => {
  const { engine } = await serve(() => choice([END]))
  const request = { ...sampling, temperature: 0.7, prompt: Int32Array.of(1), stopIds: [END], seed: 0 }
  expect(await onPlatform(Effect.flatMap(engine, ({ generate }) => generate(request)))).toMatchObject({
    logprobs: null,
  })
})

const METRICS = `# HELP vllm:num_requests_running Number of requests in model execution batches.
vllm:num_requests_running{engine="0",model_name="a b"} 3.0
vllm:num_requests_running{engine="1",model_name="a b"} 4.0
vllm:num_requests_waiting{engine="0",model_name="a b"} 2.0
vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 2.0
`

async function replica(id, root, contextLength) {
  const models = JSON.stringify({ data: [{ id, root, max_model_len: contextLength }] })
  const routes = { "/v1/models": models, "/metrics": METRICS }
  return (await listen(({ url }, response) => response.end(routes[url]))).url
}

it("adds up its replicas' loads, keeps to the shortest context, and refuses two models", async () => {
  const root = tokenizerFolder()
  const [long, short, other] = [
    await replica("a", root, 900),
    await replica("a", root, 500),
    await replica("a", "b", 500),
  ]
  const loadOf = ({ load, contextLength }) => Effect.map(load, (each) => ({ ...each, contextLength }))
  expect(await onPlatform(Effect.flatMap(vllmEngine({ engineUrl: [long, `${short}/v1`] }), loadOf))).toEqual({
    running: 14,
    waiting: 4,
    contextLength: 500,
  })
  await expect(onPlatform(vllmEngine({ engineUrl: [long, other] }))).rejects.toThrow(/Replicas serve one model/)
})
