/** A fake of SGLang 1.0's server. Unlike the real one it never notices a closed connection. */
import { fakeServer } from "./fake-server.ts"

export const ADMIN_KEY = "admin-key-of-the-fake"

const error = (code, message) => [code, { error: { message } }]

function routes(server) {
  const { adminKey = ADMIN_KEY, loraRank = 16, dpSize = 1 } = server
  const longest = () => (server.contextLength ?? 5000) - 6
  let path = server.model
  const asAdmin = (handler) => (request) =>
    !adminKey ? error(403, "No admin key.") : request.key === adminKey ? handler(request) : error(401, "Unauthorized")
  const reporting = (field, work) =>
    asAdmin(({ body }) =>
      work(body).then(
        () => ({ success: true }),
        ({ message }) => [400, { success: false, [field]: message }],
      ),
    )

  async function generate({ body }) {
    await server.paused?.promise
    const { sampling_params: params, lora_path: adapter } = body
    if (adapter && !server.adapters.has(adapter)) return error(400, "Got LoRA adapter that has never been loaded.")
    const prompt = body.image_data ? server.expand(body.input_ids) : body.input_ids
    if (prompt.length > longest()) return error(400, "Input length exceeds the maximum allowed length.")
    const sampling = {
      ...params,
      most: params.max_new_tokens,
      stops: params.stop_token_ids,
      seed: params.sampling_seed,
    }
    const { tokens, ids, spans, finish } = await server.sample({ rid: body.rid }, prompt, adapter, sampling)
    const details = { stop: { matched: ids.at(-1) }, length: { length: ids.length }, abort: { message: "Aborted" } }
    return {
      text: "never read",
      output_ids: ids,
      ...(body.return_prompt_token_ids && { prompt_token_ids: prompt }),
      meta_info: {
        id: body.rid,
        finish_reason: { type: finish, ...details[finish] },
        prompt_tokens: prompt.length,
        completion_tokens: ids.length,
        weight_version: server.label,
        weight_versions: spans,
        ...(!(finish === "abort" && server.abortsLoseLogprobs) && {
          output_token_logprobs: tokens.map(({ id, tempered }) => [tempered, id, null]),
        }),
      },
    }
  }

  return {
    "GET /v1/models": () => ({ object: "list", data: server.cards(path, path) }),
    "GET /model_info": () => ({ model_path: path, tokenizer_path: server.model, weight_version: server.label }),
    "GET /server_info": () => ({
      max_req_input_len: longest(),
      dp_size: dpSize,
      enable_lora: loraRank ? true : null,
      max_lora_rank: loraRank || null,
    }),
    "GET /v1/loads": () => ({
      loads: [
        { dp_rank: 0, num_running_reqs: 3, num_waiting_reqs: 2 },
        { dp_rank: 1, num_running_reqs: 4, num_waiting_reqs: 0 },
      ],
    }),
    "POST /v1/detokenize": ({ body }) => ({ text: server.policy.decode(body.tokens) }),
    "POST /generate": generate,
    "POST /abort_request": ({ body, key }) => {
      if (adminKey && key !== adminKey) return error(401, "Unauthorized")
      for (const job of server.jobs) job.aborted ||= job.rid.startsWith(body.rid)
      return ""
    },
    "POST /pause_generation": asAdmin(() => server.pause() ?? { message: "Paused.", status: "ok" }),
    "POST /continue_generation": asAdmin(() => server.resume() ?? { message: "Continued.", status: "ok" }),
    "POST /update_weights_from_disk": reporting("message", async (body) => {
      await server.reload(body.model_path)
      path = body.model_path
      server.label = body.weight_version
    }),
    "POST /load_lora_adapter": reporting("error_message", (body) => server.addAdapter(body.lora_name, body.lora_path)),
    "POST /unload_lora_adapter": reporting("error_message", async (body) => server.adapters.delete(body.lora_name)),
  }
}

export const fakeSglang = (options) => fakeServer("sglang", routes, { error, ...options })
