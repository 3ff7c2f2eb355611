/** SGLang's routes for changing weights. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { retrying } from "../../engines/api.ts"
import type { Connect } from "../../engines/server-engine.ts"
import { connectSglang } from "../../engines/sglang.ts"
import type { Reloading } from "./reloading.ts"

const Done = z.object({ success: z.literal(true, { error: "it reports no success" }) })

export const reloadingSglang: Connect<Reloading> = Effect.fnUntraced(function* (address, settings) {
  const server = yield* connectSglang(address, settings)
  const { admin, info } = server
  const { loraRank } = settings
  const change = (route: string, body: object) => Effect.asVoid(admin.call(route, Done, body))
  const resume = admin.once("../continue_generation", undefined, {})
  // The one route of an admin's that does nothing to a server that is running.
  const isAdmin = yield* retrying(resume).pipe(
    Effect.as(true),
    Effect.catch((error) => (error.status === 401 || error.status === 403 ? Effect.succeed(false) : error)),
  )
  const adapting = loraRank > 0 && info !== undefined
  const lacks = [
    !isAdmin && "--admin-api-key KEY (give Tiltyard the same, in SGLANG_ADMIN_API_KEY)",
    adapting && !info.enable_lora && "--enable-lora --lora-target-modules all",
    adapting && (info.max_lora_rank ?? (info.enable_lora ? loraRank : 0)) < loraRank && `--max-lora-rank ${loraRank}`,
    adapting && (info.dp_size ?? 1) > 1 && "--dp-size 1 (start a server for each replica)",
  ].filter((flag) => flag !== false)

  return {
    server,
    lacks,
    pause: admin.tell("../pause_generation", { mode: "abort" }),
    resume,
    load: ({ name, folder, isAdapter }) =>
      isAdapter
        ? change("../load_lora_adapter", { lora_name: name, lora_path: folder })
        : change("../update_weights_from_disk", { model_path: folder, weight_version: name, flush_cache: true }),
    unload: (adapter) => change("../unload_lora_adapter", { lora_name: adapter }),
  } satisfies Reloading
})
