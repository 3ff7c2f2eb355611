/** Samples from a model that this machine holds, through Python workers, each of which is a replica. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { TokenEngine } from "../../core/episode/engine.ts"
import type { Format } from "../../core/episode/formats/format.ts"
import type { Media } from "../../core/episode/media.ts"
import { replicated } from "../../core/episode/replicas.ts"
import { engineFault } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import type { Settings } from "../../core/run/settings.ts"
import type { Worker } from "./local-worker.ts"
import { formatIn } from "./tokenizer-files.ts"

const Integers = z.array(z.int()).transform((values) => Int32Array.from(values))

const Sampled = z.object({
  ids: Integers,
  logprobs: z.array(z.number()).transform((values) => Float32Array.from(values)),
  versions: Integers,
  waiting: z.int(),
})

export const mediaForWorker = ({ placeholderIds, ...media }: Media) => ({ ...media, placeholder_ids: placeholderIds })

function engineOn(worker: Worker, format: Format): TokenEngine {
  let sent = 0
  let lastWaiting = 0
  const generate: TokenEngine["generate"] = (request) => {
    const { prompt, media = [], maxTokens, stopIds, stops, seed, temperature, topP } = request
    const params = {
      prompt: [...prompt],
      media: media.map(mediaForWorker),
      max_tokens: maxTokens,
      stop_ids: stopIds,
      stops: stops?.strings,
      seed,
      temperature,
      top_p: topP,
    }
    return Effect.acquireUseRelease(
      Effect.sync(() => sent++),
      () => worker.request("generate", params, Sampled),
      () => Effect.sync(() => sent--),
    ).pipe(
      Effect.map(({ waiting, ...sampled }) => {
        lastWaiting = waiting
        return { ...sampled, version: sampled.versions[0] ?? null }
      }),
      Effect.mapError(({ message }) => engineFault(message)),
    )
  }
  const load = Effect.sync(() => {
    // Long requests fill its cache before its slots, and only a reply tells of that.
    const running = Math.min(worker.slots, Math.max(0, sent - lastWaiting))
    return { running, waiting: sent - running }
  })
  return { kind: "tokens", format, contextLength: worker.contextLength ?? Number.POSITIVE_INFINITY, generate, load }
}

export const localEngine = Effect.fnUntraced(function* (
  workers: Arr.NonEmptyReadonlyArray<Worker>,
  formatName?: Settings["format"],
) {
  const [{ model, folder, sharesPrefixes }] = workers
  const slower = sharesPrefixes ? "" : " Its architecture cannot share prefixes, so it will be slower."
  yield* notify(`Loaded ${model} on ${workers.map(({ device }) => device).join(", ")}.${slower}`)
  const format = yield* formatIn(folder, model, formatName)
  return yield* replicated(
    Arr.map(workers, (worker, index) => ({ name: `${index} on ${worker.device}`, engine: engineOn(worker, format) })),
  )
})
