/** SGLang's `/generate`. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { Sampling, TurnRequest } from "../../core/episode/engine.ts"
import { withPlaceholders } from "../../core/episode/media.ts"
import type { Settings } from "../../core/run/settings.ts"
import { type Api, makeApi, retrying } from "./api.ts"
import { findServed } from "./served-model.ts"
import { serverEngine } from "./server-engine.ts"
import { labelsOf, NOTHING_YET, type Piece, whenSent } from "./token-server.ts"

const Generated = z.object({
  output_ids: z.array(z.int().nonnegative()),
  prompt_token_ids: z.array(z.int()).nullish(),
  meta_info: z.object({
    finish_reason: z.object({ type: z.enum(["stop", "length", "abort"]) }),
    prompt_tokens: z.int().nullish(),
    output_token_logprobs: z.array(z.tuple([z.number().nullable(), z.int(), z.unknown()])).nullish(),
    weight_version: z.string().nullish(),
    weight_versions: z.array(z.object({ version: z.string(), start: z.int(), end: z.int() })).nullish(),
  }),
})

const ModelInfo = z.object({ model_path: z.string(), tokenizer_path: z.string(), weight_version: z.string().nullish() })

const ServerInfo = z.object({
  max_req_input_len: z.int().nullish(),
  dp_size: z.int().nullish(),
  enable_lora: z.boolean().nullish(),
  max_lora_rank: z.int().nullish(),
})

const Loads = z
  .object({ loads: z.array(z.object({ num_running_reqs: z.int(), num_waiting_reqs: z.int() })).min(1) })
  .transform(({ loads }) => ({
    running: loads.reduce((sum, each) => sum + each.num_running_reqs, 0),
    waiting: loads.reduce((sum, each) => sum + each.num_waiting_reqs, 0),
  }))

function pieceOf({ output_ids: ids, prompt_token_ids: seen, meta_info: meta }: z.output<typeof Generated>): Piece {
  const [finish, entries] = [meta.finish_reason.type, meta.output_token_logprobs ?? []]
  const logprobs = ids.map((id, at) => (entries[at]?.[1] === id ? entries[at][0] : null) ?? Number.NaN)
  const prompt = seen ?? meta.prompt_tokens
  // An abort may lose these. Its tokens are then sampled again, which is better than to keep them unchecked.
  if (finish === "abort" && (logprobs.some(Number.isNaN) || !prompt)) return NOTHING_YET
  const whole = meta.weight_version ? [{ version: meta.weight_version, start: 0, end: ids.length }] : []
  return {
    ids,
    logprobs,
    labels: labelsOf(ids, meta.weight_versions?.length ? meta.weight_versions : whole),
    finish,
    prompt,
  }
}

/** It refuses more. */
const MOST_STOPS = 32

function generate({ api, admin }: Record<"api" | "admin", Api>, request: TurnRequest, adapter: string | undefined) {
  const { prompt, media = [], maxTokens, temperature, topP, seed, stopIds, stops } = request
  const bodyWith = (rid: string) => ({
    rid,
    input_ids: withPlaceholders(prompt, media),
    ...(media.length > 0 && { image_data: media.map(({ url }) => url), return_prompt_token_ids: true }),
    ...(adapter && { lora_path: adapter }),
    return_logprob: true,
    logprob_start_len: -1,
    sampling_params: {
      max_new_tokens: maxTokens,
      temperature,
      top_p: topP,
      // Said outright, since the server may have defaults of its own.
      top_k: -1,
      min_p: 0,
      repetition_penalty: 1,
      presence_penalty: 0,
      frequency_penalty: 0,
      sampling_seed: seed,
      stop_token_ids: stopIds,
      ...(stops && { stop: stops.strings.slice(0, MOST_STOPS) }),
      ignore_eos: false,
      skip_special_tokens: false,
      no_stop_trim: true,
    },
  })
  const once = Effect.suspend(() => {
    // New for each try, as an id that is in use is refused. Of one length, as an abort matches by prefix.
    const rid = crypto.randomUUID()
    // The server also notices a closed connection, but only every few seconds.
    const abort = admin.once("../abort_request", undefined, { rid }).pipe(Effect.interruptible, Effect.timeout(2000))
    const body = whenSent(() => bodyWith(rid))
    return Effect.onInterrupt(api.once("../generate", Generated, body), () => Effect.ignore(abort))
  })
  return Effect.map(retrying(once), pieceOf)
}

export const connectSglang = Effect.fnUntraced(function* (address: string, { model }: Settings) {
  const { SGLANG_API_KEY: key, SGLANG_ADMIN_API_KEY: adminKey } = process.env
  const [api, admin] = [yield* makeApi(address, key), yield* makeApi(address, adminKey || key)]
  const served = yield* findServed(api, model)
  const paths = yield* api.ifServed("../model_info", ModelInfo)
  const info = yield* api.ifServed("../server_info", ServerInfo)
  // A small KV cache makes it less than the model's context.
  const longestPrompt = info?.max_req_input_len ?? served.contextLength - 7
  return {
    id: served.id,
    api,
    admin,
    info,
    model: served.isAdapter ? served.model : (paths?.model_path ?? served.model),
    tokenizer: paths?.tokenizer_path ?? served.tokenizer,
    contextLength: Math.min(served.contextLength, longestPrompt + 1),
    label: paths?.weight_version,
    // It reports them after temperature and before top-p, and with neither when it is greedy.
    isExact: ({ temperature, topP }: Sampling) => temperature > 0 && topP === 1,
    sample: (request: TurnRequest, adapter = served.isAdapter ? served.id : undefined) =>
      generate({ api, admin }, request, adapter),
    decode: (tokens: ReadonlyArray<number>) =>
      api.ifServed(
        "detokenize",
        z.object({ text: z.string() }).transform(({ text }) => text),
        { tokens, skip_special_tokens: false },
      ),
    load: api.ifServed("loads?include=core", Loads),
  }
})

export const sglangEngine = serverEngine(connectSglang)
