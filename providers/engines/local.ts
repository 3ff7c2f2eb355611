/** Samples from a model that this machine holds, through the Python worker. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { TokenEngine } from "../../core/episode/engine.ts"
import { engineFault } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import type { Worker } from "./local-worker.ts"
import { formatIn } from "./tokenizer-files.ts"

const Sampled = z.object({
  ids: z.array(z.int()).transform((ids) => Int32Array.from(ids)),
  logprobs: z.array(z.number()).transform((values) => Float32Array.from(values)),
  version: z.int(),
})

export const localEngine = Effect.fnUntraced(function* (worker: Worker) {
  const slower = worker.sharesPrefixes ? "" : " Its architecture cannot share prefixes, so it will be slower."
  yield* notify(`Loaded ${worker.model} on ${worker.device}.${slower}`)
  return {
    kind: "tokens",
    format: yield* formatIn(worker.folder, worker.model),
    contextLength: worker.contextLength ?? Number.POSITIVE_INFINITY,
    generate: ({ prompt, maxTokens, stopIds, seed, temperature, topP }) => {
      const params = { prompt: [...prompt], max_tokens: maxTokens, stop_ids: stopIds, seed, temperature, top_p: topP }
      return Effect.mapError(worker.request("generate", params, Sampled), ({ message }) => engineFault(message))
    },
  } satisfies TokenEngine
})
