/** llama.cpp's `/completion`. It has neither a pause nor a reload. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { TurnRequest } from "../../core/episode/engine.ts"
import { BadInput, engineFault } from "../../core/errors.ts"
import type { Settings } from "../../core/run/settings.ts"
import { type Api, makeApi } from "./api.ts"
import { findServed } from "./served-model.ts"
import { serverEngine } from "./server-engine.ts"
import { loadInMetrics, type Piece } from "./token-server.ts"

const Entry = z.object({ id: z.int(), prob: z.number() })

const Completion = z.object({
  tokens: z.array(z.int().nonnegative()),
  tokens_evaluated: z.int(),
  stop_type: z.enum(["eos", "limit", "word"]),
  completion_probabilities: z.array(Entry).default([]),
})

const Props = z.object({ default_generation_settings: z.object({ n_ctx: z.int() }) })

/**
 * The server looks for a closed connection only after a second in which it has answered no one, and its stream drops
 * ids. So a turn is asked for in pieces, which bounds what is sampled in vain after an abort or a stop id. It is sent
 * no stop string either, since it would leave out the probabilities of the tokens that spell one.
 */
const PIECE_TOKENS = 128

/**
 * The server parses its output as a chat message, and answers 500 if that is not UTF-8, which would let a policy
 * escape its score. This parser accepts anything.
 */
const ACCEPT_ALL = JSON.stringify({ parsers: [{ type: "epsilon" }], rules: {}, root: 0 })

/**
 * A token that ends inside a character has no entry. Matching from the left and from the right gives each entry's
 * earliest and latest place, and it is used only where those agree.
 */
export function aligned(ids: ReadonlyArray<number>, entries: ReadonlyArray<z.output<typeof Entry>>): Array<number> {
  const earliest = (among: ReadonlyArray<number>, wanted: typeof entries) => {
    let at = -1
    return wanted.map(({ id }) => (at = among.indexOf(id, at + 1)))
  }
  const [fromLeft, fromRight] = [earliest(ids, entries), earliest(ids.toReversed(), entries.toReversed()).reverse()]
  const logprobs = ids.map(() => Number.NaN)
  if (fromLeft.includes(-1)) return logprobs
  for (const [index, { prob }] of entries.entries()) {
    const at = fromLeft[index] ?? -1
    if (at + (fromRight[index] ?? 0) === ids.length - 1 && prob > 0) logprobs[at] = Math.log(prob)
  }
  return logprobs
}

function complete(api: Api, { prompt, media, maxTokens, temperature, topP, seed }: TurnRequest) {
  if (media?.length) return engineFault("llama.cpp takes no images beside token ids. Use vllm, sglang or local.")
  const body = {
    prompt: [...prompt],
    n_predict: Math.min(maxTokens, PIECE_TOKENS),
    // Its own chain has top-k, min-p and penalties, and cuts by top-p before temperature.
    samplers: ["temperature", "top_p"],
    temperature,
    top_p: topP,
    dynatemp_range: 0,
    mirostat: 0,
    ignore_eos: false,
    seed,
    return_tokens: true,
    n_probs: 1,
    post_sampling_probs: true,
    chat_parser: ACCEPT_ALL,
    response_fields: Object.keys(Completion.shape),
  }
  return Effect.map(
    api.call("../completion", Completion, body),
    (reply): Piece => ({
      ids: reply.tokens,
      logprobs: aligned(reply.tokens, reply.completion_probabilities),
      finish: reply.stop_type !== "limit" ? "stop" : reply.tokens.length < PIECE_TOKENS ? "length" : "abort",
      prompt: reply.tokens_evaluated,
    }),
  )
}

const connect = Effect.fnUntraced(function* (address: string, { model }: Settings) {
  if (!model) return yield* new BadInput({ message: "The llama.cpp engine needs --model, for the tokenizer." })
  const api = yield* makeApi(address, process.env.LLAMA_API_KEY)
  const served = yield* findServed(api, model)
  const props = yield* api.call("../props", Props)
  return {
    ...served,
    api,
    tokenizer: model,
    // That of one slot.
    contextLength: props.default_generation_settings.n_ctx,
    isExact: () => true,
    sample: (request: TurnRequest) => complete(api, request),
    decode: (tokens: ReadonlyArray<number>) =>
      api.ifServed(
        "../detokenize",
        z.object({ content: z.string() }).transform(({ content }) => content),
        { tokens },
      ),
    load: loadInMetrics(api, { running: "llamacpp:requests_processing", waiting: "llamacpp:requests_deferred" }),
  }
})

export const llamaCppEngine = serverEngine(connect)
