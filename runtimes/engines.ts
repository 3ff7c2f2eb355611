/** The kinds of engine. A new one is one line here. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Engine } from "../core/episode/engine.ts"
import type { BadInput, RunFailed } from "../core/errors.ts"
import { choose } from "../core/problems.ts"
import type { Settings } from "../core/run/settings.ts"
import { localEngine } from "../providers/engines/local.ts"
import { startSamplers } from "../providers/engines/local-worker.ts"
import { openaiEngine } from "../providers/engines/openai.ts"
import { vllmEngine } from "../providers/engines/vllm.ts"
import type { Platform } from "./platform.ts"

type Open = (settings: Settings) => Effect.Effect<Engine["Service"], BadInput | RunFailed, Platform | Scope.Scope>

const engines: Record<string, Open> = {
  local: (settings) => Effect.flatMap(startSamplers(settings), (workers) => localEngine(workers, settings.format)),
  vllm: vllmEngine,
  openai: openaiEngine,
}

export const openEngine: Open = (settings) =>
  Effect.flatMap(choose("engine", engines, settings.engine), (open) => open(settings))
