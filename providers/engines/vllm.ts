/** vLLM's `/v1/completions`, with token ids both ways. */
import { basename } from "node:path"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { EngineLoad, TokenEngine } from "../../core/episode/engine.ts"
import type { Format } from "../../core/episode/formats/format.ts"
import { replicated } from "../../core/episode/replicas.ts"
import { BadInput, engineFault, RunFailed } from "../../core/errors.ts"
import type { Settings } from "../../core/run/settings.ts"
import { type Api, isContextFull, makeApis } from "./api.ts"
import { formatIn, tokenizerFolder } from "./tokenizer-files.ts"

const Models = z.object({
  data: z.array(z.object({ id: z.string(), root: z.string().nullish(), max_model_len: z.int().nullish() })).min(1),
})

const Choice = z.object({
  token_ids: z.array(z.int().nonnegative(), { error: "no token ids; vLLM returns them from version 0.10.2" }),
  prompt_token_ids: z.array(z.int()).nullish(),
  logprobs: z.object({ token_logprobs: z.array(z.number()) }),
  finish_reason: z.enum(["stop", "length"]),
})

const Completion = z.object({ choices: z.tuple([Choice]) })

const findServed = Effect.fnUntraced(function* (api: Api, model: string | undefined) {
  const { data: models } = yield* Effect.mapError(
    api.call("models", Models),
    ({ message }) => new RunFailed({ message }),
  )
  // A server with one model may call it anything, and `--model` then only says whose tokenizer it has.
  const named = models.find(({ id }) => id === model) ?? models.find(({ root }) => root === model)
  const served = named ?? (models.length === 1 ? models[0] : undefined)
  if (served) return { api, served }
  return yield* new BadInput({ message: `Choose with --model among: ${models.map(({ id }) => id).join(", ")}.` })
})

type Server = Effect.Success<ReturnType<typeof findServed>>

export const vllmEngine = Effect.fnUntraced(function* ({ engineUrl, model }: Settings) {
  if (!engineUrl) return yield* new BadInput({ message: "The vllm engine needs --engine-url." })
  const apis = yield* makeApis(engineUrl, process.env.VLLM_API_KEY)
  const servers = yield* Effect.forEach(apis, (api) => findServed(api, model), { concurrency: "unbounded" })
  const [{ served, api }] = servers
  // Hosts may keep one model at different paths.
  const weightsOf = ({ id, root }: typeof served) => basename(root ?? id)
  const other = servers.find((each) => weightsOf(each.served) !== weightsOf(served))
  if (other) {
    const has = `${api.name} has ${weightsOf(served)} and ${other.api.name} has ${weightsOf(other.served)}`
    return yield* new BadInput({ message: `Replicas serve one model, but ${has}.` })
  }

  const source = model === undefined || model === served.id ? (served.root ?? served.id) : model
  const folder = yield* Effect.catch(tokenizerFolder(source), (error) =>
    model === served.id && model !== source ? tokenizerFolder(model) : error,
  )
  const format = yield* formatIn(folder, source)
  // The least, or how far an episode gets would depend on its replica.
  const contextLength = Math.min(...servers.map((each) => each.served.max_model_len ?? Number.POSITIVE_INFINITY))
  return yield* replicated(
    Arr.map(servers, (server) => ({ ...server.api, engine: { ...engineAt(server, format, source), contextLength } })),
  )
})

/** Each is summed over its labels, since a server has a series for each of its engines. */
function loadIn(metrics: string): EngineLoad | undefined {
  const [running, waiting] = ["running", "waiting"].map((state) => {
    const series = [...metrics.matchAll(new RegExp(`^vllm:num_requests_${state}(?:\\{.*\\})? (\\S+)`, "gm"))]
    return series.length > 0 ? series.reduce((sum, [, value]) => sum + Number(value), 0) : undefined
  })
  return running === undefined || waiting === undefined ? undefined : { running, waiting }
}

function engineAt({ api: { call, metrics, throttled }, served }: Server, format: Format, source: string) {
  const generate: TokenEngine["generate"] = Effect.fnUntraced(
    function* ({ prompt, temperature, topP, maxTokens, stopIds, seed }) {
      const {
        choices: [choice],
      } = yield* call("completions", Completion, {
        model: served.id,
        prompt: [...prompt],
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
        logprobs: 0,
        return_token_ids: true,
        skip_special_tokens: false,
        add_special_tokens: false,
      })
      const { token_ids: ids, prompt_token_ids: echoed } = choice
      if (echoed && (echoed.length !== prompt.length || echoed.some((id, index) => id !== prompt[index]))) {
        return yield* engineFault("vLLM sampled from another prompt than the one it was sent.")
      }
      if (choice.finish_reason === "stop" && !stopIds.includes(ids.at(-1) ?? -1)) {
        return yield* engineFault(
          `vLLM stopped on token ${ids.at(-1)}, which ends no turn of ${source}. Is that its model?`,
        )
      }
      // The server reports them before temperature and top-p, unless a flag that we cannot see says otherwise.
      const exact = temperature === 1 && topP === 1
      const logprobs = exact ? Float32Array.from(choice.logprobs.token_logprobs) : null
      return { ids: Int32Array.from(ids), logprobs, version: null }
    },
    Effect.catchTag("ApiError", (error) => (isContextFull(error) ? Effect.succeed(null) : engineFault(error.message))),
  )
  const load = Effect.flatMap(throttled, (full) => (full ? Effect.succeed(full) : Effect.map(metrics, loadIn)))
  return { kind: "tokens", format, generate, load } as const
}
