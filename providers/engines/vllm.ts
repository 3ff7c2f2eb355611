/** vLLM: `/v1/completions` for text, and `/inference/v1/generate` with images. It aborts a request whose connection closes. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { Sampling, TurnRequest } from "../../core/episode/engine.ts"
import { plainArray } from "../../core/episode/ledger.ts"
import { withPlaceholders } from "../../core/episode/media.ts"
import { engineFault } from "../../core/errors.ts"
import type { Settings } from "../../core/run/settings.ts"
import { type Api, makeApi } from "./api.ts"
import { findServed } from "./served-model.ts"
import { serverEngine } from "./server-engine.ts"
import { labelsOf, loadInMetrics, type Piece, whenSent } from "./token-server.ts"

/** vLLM writes -9999 for one that it lacks. */
const Logprob = z
  .number()
  .nullable()
  .transform((value) => (value === null || value <= -9999 ? Number.NaN : value))

const Choice = z.object({
  token_ids: z.array(z.int().nonnegative(), { error: "no token ids; vLLM returns them from version 0.10.2" }),
  finish_reason: z.enum(["stop", "length", "abort"]),
  weight_versions: z.array(z.object({ version: z.string(), start: z.int(), end: z.int() })).nullish(),
})

/** Each id is compared with the one that was sent, so none is checked here. */
const Prompt = z.custom<Array<number>>(Array.isArray, "expected an array").nullish()

const Completion = z.compile(
  z.object({
    choices: z.tuple([
      Choice.extend({ prompt_token_ids: Prompt, logprobs: z.object({ token_logprobs: z.array(Logprob) }) }),
    ]),
  }),
)

const Generated = z.object({
  prompt_token_ids: Prompt,
  choices: z.tuple([
    Choice.extend({ logprobs: z.object({ content: z.array(z.object({ logprob: Logprob })).nullable() }) }),
  ]),
})

/** Served with VLLM_SERVER_DEV_MODE=1, as `/weight_info` is. */
const Info = z.object({
  vllm_config: z.object({
    model_config: z.object({ logprobs_mode: z.string() }),
    lora_config: z.object({ max_lora_rank: z.int() }).nullable(),
  }),
  vllm_env: z.object({ VLLM_ALLOW_RUNTIME_LORA_UPDATING: z.boolean().optional() }).optional(),
})

/** The default of VLLM_MAX_STOP_STRINGS. It refuses more. */
const MOST_STOPS = 4

const samplingOf = ({ maxTokens, temperature, topP, seed, stopIds, stops }: TurnRequest) => ({
  max_tokens: maxTokens,
  temperature,
  top_p: topP,
  // Said outright, since a model's generation_config.json changes the server's defaults.
  top_k: 0,
  min_p: 0,
  repetition_penalty: 1,
  presence_penalty: 0,
  frequency_penalty: 0,
  seed,
  stop_token_ids: stopIds,
  ...(stops && { stop: stops.strings.slice(0, MOST_STOPS), include_stop_str_in_output: true }),
  logprobs: 0,
  skip_special_tokens: false,
})

const pieceOf = (choice: z.output<typeof Choice>, logprobs: Array<number>, prompt: Piece["prompt"]): Piece => ({
  ids: choice.token_ids,
  logprobs,
  labels: labelsOf(choice.token_ids, choice.weight_versions ?? []),
  finish: choice.finish_reason,
  prompt,
})

function fromText(api: Api, request: TurnRequest, model: string) {
  const body = whenSent(() => ({
    model,
    prompt: plainArray(request.prompt),
    ...samplingOf(request),
    add_special_tokens: false,
    return_token_ids: true,
    return_weight_versions: true,
  }))
  return Effect.map(api.call("completions", Completion, body), ({ choices: [choice] }) =>
    pieceOf(choice, choice.logprobs.token_logprobs, choice.prompt_token_ids),
  )
}

function withImages(api: Api, request: TurnRequest, model: string) {
  const { prompt, media = [] } = request
  const body = {
    model,
    token_ids: withPlaceholders(prompt, media),
    content_parts: media.map(({ url }) => ({ type: "image_url", url })),
    sampling_params: samplingOf(request),
    return_token_ids: true,
  }
  return api.call("../inference/v1/generate", Generated, body).pipe(
    Effect.map(({ choices: [choice], prompt_token_ids: seen }) => {
      const logprobs = choice.logprobs.content?.map(({ logprob }) => logprob) ?? []
      return pieceOf(choice, logprobs, seen)
    }),
    Effect.mapError((error) =>
      error.status === 403 || error.status === 404
        ? engineFault(`For images, vLLM needs --enable-scale-out. ${error.message}`)
        : error,
    ),
  )
}

export const connectVllm = Effect.fnUntraced(function* (address: string, { model }: Settings) {
  const api = yield* makeApi(address, process.env.VLLM_API_KEY)
  const served = yield* findServed(api, model)
  const info = yield* api.ifServed("../server_info?config_format=json", Info)
  const weights = yield* api.ifServed("../weight_info", z.object({ weight_version: z.string() }))
  const mode = info?.vllm_config.model_config.logprobs_mode ?? "raw_logprobs"
  return {
    ...served,
    api,
    info,
    label: weights?.weight_version,
    isExact: ({ temperature, topP }: Sampling) =>
      mode === "processed_logprobs" ? temperature > 0 : mode === "raw_logprobs" && temperature === 1 && topP === 1,
    sample: (request: TurnRequest, adapter = served.id) =>
      request.media?.length ? withImages(api, request, adapter) : fromText(api, request, adapter),
    decode: (tokens: ReadonlyArray<number>) =>
      api.ifServed(
        "../detokenize",
        z.object({ prompt: z.string() }).transform(({ prompt }) => prompt),
        { model: served.id, tokens },
      ),
    load: loadInMetrics(api, { running: "vllm:num_requests_running", waiting: "vllm:num_requests_waiting" }),
  }
})

export const vllmEngine = serverEngine(connectVllm)
