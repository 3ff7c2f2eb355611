/** A fake of vLLM 0.35's server. Its options default to a server that was started for training. */
import { fakeServer } from "./fake-server.ts"

const error = (code, message) => [code, { error: { message, type: "Error", param: null, code } }]

function routes(server) {
  const { devMode = true, loraRank = 16, loraUpdates = true, logprobsMode = "raw_logprobs" } = server
  const logprobOf = ({ raw, tempered }) => (logprobsMode === "raw_logprobs" ? raw : tempered)

  async function generate({ body, response }, prompt, params, reply) {
    if (body.model !== "policy" && !server.adapters.has(body.model)) return error(404, "The model does not exist.")
    if (server.paused) return error(503, "Generation is paused. Please retry after it resumes.")
    if (prompt.length + params.max_tokens > (server.contextLength ?? 5000)) {
      return error(400, "This model's maximum context length is 5000 tokens.")
    }
    const job = {}
    response.on("close", () => Object.assign(job, { aborted: true }))
    const sampling = { most: params.max_tokens, stops: params.stop_token_ids, ...params }
    const { tokens, ids, spans, finish } = await server.sample(job, prompt, body.model, sampling)
    const usage = {
      prompt_tokens: prompt.length,
      completion_tokens: ids.length,
      total_tokens: prompt.length + ids.length,
    }
    const choice = { index: 0, token_ids: ids, finish_reason: finish, weight_versions: spans }
    return { model: body.model, usage, ...reply(choice, tokens) }
  }

  const always = {
    "GET /v1/models": () => ({ object: "list", data: server.cards("policy", server.model) }),
    "GET /metrics": () => `# HELP vllm:num_requests_running Number of requests in model execution batches.
vllm:num_requests_running{engine="0",model_name="a b"} 3.0
vllm:num_requests_running{engine="1",model_name="a b"} 4.0
vllm:num_requests_waiting{engine="0",model_name="a b"} 2.0
vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 2.0
`,
    "POST /detokenize": ({ body }) => ({ prompt: server.policy.decode(body.tokens) }),
    "POST /v1/completions": (request) =>
      generate(request, request.body.prompt, request.body, (choice, tokens) => {
        const logprobs = { token_logprobs: tokens.map(logprobOf) }
        return { choices: [{ ...choice, text: "never read", logprobs, prompt_token_ids: request.body.prompt }] }
      }),
    "POST /inference/v1/generate": (request) => {
      if (!devMode) return error(403, "Scale-out endpoints are disabled.")
      const prompt = server.expand(request.body.token_ids)
      return generate(request, prompt, request.body.sampling_params, (choice, tokens) => {
        const content = tokens.map((token) => ({ token_id: token.id, logprob: logprobOf(token) }))
        return { prompt_token_ids: prompt, choices: [{ ...choice, logprobs: { content } }] }
      })
    },
  }
  const development = {
    "GET /server_info": () => ({
      vllm_config: {
        model_config: { logprobs_mode: logprobsMode },
        lora_config: loraRank ? { max_lora_rank: loraRank } : null,
      },
      vllm_env: { VLLM_ALLOW_RUNTIME_LORA_UPDATING: loraUpdates },
    }),
    "GET /is_paused": () => ({ is_paused: Boolean(server.paused) }),
    "GET /weight_info": () => ({ weight_version: server.label }),
    "POST /pause": () => server.pause() ?? { status: "paused" },
    "POST /resume": () => server.resume() ?? { status: "resumed" },
    "POST /collective_rpc": ({ body }) => server.reload(body.kwargs.weights_path).then(() => ({ results: [null] })),
    "POST /update_weight_version": ({ body }) => {
      server.label = body.new_version
      return { success: true, new_version: server.label }
    },
  }
  const adapters = {
    "POST /v1/load_lora_adapter": ({ body }) => server.addAdapter(body.lora_name, body.lora_path).then(() => "Success"),
    "POST /v1/unload_lora_adapter": ({ body }) =>
      server.adapters.delete(body.lora_name) ? "Success" : error(404, "The lora adapter cannot be found."),
  }
  return { ...always, ...(devMode && development), ...(loraUpdates && adapters) }
}

export const fakeVllm = (options) => fakeServer("vllm", routes, { error, ...options })
