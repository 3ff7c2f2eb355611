/** The kinds of engine. A new one is one line here. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Engine } from "../core/episode/engine.ts"
import { BadInput, type RunFailed } from "../core/errors.ts"
import { choose } from "../core/problems.ts"
import type { Settings } from "../core/run/settings.ts"
import type { Trainer } from "../core/training/trainer.ts"
import { llamaCppEngine } from "../providers/engines/llama-cpp.ts"
import { localEngine } from "../providers/engines/local.ts"
import { startSamplers, startTraining } from "../providers/engines/local-worker.ts"
import { openaiEngine } from "../providers/engines/openai.ts"
import { sglangEngine } from "../providers/engines/sglang.ts"
import { vllmEngine } from "../providers/engines/vllm.ts"
import { localTrainer } from "../providers/trainers/local.ts"
import { reloadingSglang } from "../providers/trainers/publishing/sglang.ts"
import { trainingOn } from "../providers/trainers/publishing/training.ts"
import { reloadingVllm } from "../providers/trainers/publishing/vllm.ts"
import type { Platform } from "./platform.ts"

type Open<A> = (settings: Settings) => Effect.Effect<A, BadInput | RunFailed, Platform | Scope.Scope>

const engines: Record<string, Open<Engine["Service"]>> = {
  local: (settings) => Effect.flatMap(startSamplers(settings), (workers) => localEngine(workers, settings.format)),
  vllm: vllmEngine,
  sglang: sglangEngine,
  "llama.cpp": llamaCppEngine,
  openai: openaiEngine,
}

export const openEngine: Open<Engine["Service"]> = (settings) =>
  Effect.flatMap(choose("engine", engines, settings.engine), (open) => open(settings))

interface Pair {
  readonly engine: Engine["Service"]
  readonly trainer: Trainer["Service"]
}

/** The local trainer with each engine that it can publish to. */
const trainable: Record<string, Open<Pair>> = {
  local: Effect.fnUntraced(function* (settings) {
    const { trainer, followers } = yield* startTraining(settings)
    const engine = yield* localEngine(Arr.isReadonlyArrayNonEmpty(followers) ? followers : [trainer], settings.format)
    return { engine, trainer: localTrainer(trainer, followers) }
  }),
  vllm: trainingOn(reloadingVllm),
  sglang: trainingOn(reloadingSglang),
}

export const chooseTrainable = Effect.fnUntraced(function* ({ engine }: Settings) {
  yield* choose("engine", engines, engine)
  const kinds = Object.keys(trainable).join(", ")
  const refusal = new BadInput({ message: `--engine: ${engine} takes no new weights. Train with one of: ${kinds}.` })
  return trainable[engine] ?? (yield* refusal)
})
