/** vLLM's routes for changing weights. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { Connect } from "../../engines/server-engine.ts"
import { connectVllm } from "../../engines/vllm.ts"
import type { Reloading, Weights } from "./reloading.ts"

/** All that `--max-lora-rank` takes. */
const RANKS = [1, 8, 16, 32, 64, 128, 256, 320, 512]

export const reloadingVllm: Connect<Reloading> = Effect.fnUntraced(function* (address, settings) {
  const server = yield* connectVllm(address, settings)
  const { api, info } = server
  const { loraRank, sampling } = settings
  const canPause = yield* api.ifServed("../is_paused", z.object({ is_paused: z.boolean() }))
  const lora = info?.vllm_config.lora_config
  // Where its settings cannot be read for another reason than that mode, the first adapter will tell.
  const adapting = loraRank > 0 && (info !== undefined || !canPause)
  const lacks = [
    !canPause && "VLLM_SERVER_DEV_MODE=1",
    adapting && !info?.vllm_env?.VLLM_ALLOW_RUNTIME_LORA_UPDATING && "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1",
    adapting && !lora && "--enable-lora",
    adapting && (lora?.max_lora_rank ?? 16) < loraRank && `--max-lora-rank ${RANKS.find((each) => each >= loraRank)}`,
    !server.isExact(sampling) && "--logprobs-mode processed_logprobs",
  ].filter((flag) => flag !== false)

  const reload = Effect.fnUntraced(function* ({ name, folder }: Weights) {
    yield* api.tell("../collective_rpc", { method: "reload_weights", kwargs: { weights_path: folder } })
    if (server.label !== undefined) yield* api.tell("../update_weight_version", { new_version: name })
  })
  return {
    server,
    lacks,
    pause: api.tell("../pause?mode=abort&clear_cache=true", {}),
    resume: api.once("../resume", undefined, {}),
    load: (weights) =>
      weights.isAdapter
        ? api.tell("load_lora_adapter", { lora_name: weights.name, lora_path: weights.folder })
        : reload(weights),
    unload: (adapter) => api.tell("unload_lora_adapter", { lora_name: adapter }),
  } satisfies Reloading
})
