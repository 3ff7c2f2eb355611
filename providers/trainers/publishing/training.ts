/** The local trainer, with servers as its engine. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { BadInput } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import type { Settings } from "../../../core/run/settings.ts"
import { startTrainer } from "../../engines/local-worker.ts"
import { type Connect, connectAll, engineOn } from "../../engines/server-engine.ts"
import { PUBLISHED } from "../../engines/token-server.ts"
import { formatIn } from "../../engines/tokenizer-files.ts"
import { localTrainer } from "../local.ts"
import { makePublisher } from "./publisher.ts"
import type { Reloading } from "./reloading.ts"

function whyUnfit({ server, lacks }: Reloading, { loraRank }: Settings): Array<string> {
  const { api, label } = server
  if (lacks.length > 0) return [`To be trained, the server at ${api.name} must be started with: ${lacks.join(" ")}`]
  if (loraRank === 0 || !label?.startsWith(PUBLISHED)) return []
  return [`${api.name} has the weights that a run left there (${label}), and LoRA needs its model's own. Restart it.`]
}

/** Refuses servers that lack a flag before the trainer's model is loaded. */
export const trainingOn = (connect: Connect<Reloading>) =>
  Effect.fnUntraced(function* (settings: Settings) {
    const { engine, model } = settings
    if (!model) return yield* new BadInput({ message: `Training with --engine ${engine} needs --model.` })
    const connected = yield* connectAll(connect, settings)
    const unfit = connected.flatMap((each) => whyUnfit(each, settings))
    if (unfit.length > 0) return yield* new BadInput({ message: unfit.join("\n") })

    const worker = yield* startTrainer(settings)
    yield* notify(`Loaded ${model} on ${worker.device}, to train.`)
    const format = yield* formatIn(worker.folder, model, settings.format)
    const { servers, publish } = yield* makePublisher(connected, worker, format, settings.loraRank > 0)
    const longest = worker.contextLength ?? Number.POSITIVE_INFINITY
    const bounded = Arr.map(servers, (server) => ({
      ...server,
      tokenizer: model,
      contextLength: Math.min(server.contextLength, longest),
    }))
    return { engine: yield* engineOn(bounded, format), trainer: { ...localTrainer(worker, []), publish } }
  })
