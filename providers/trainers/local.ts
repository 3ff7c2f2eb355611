/** Trains in a Python worker. That one samples too, or else hands its weights to those that do. */
import { rmSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { Sequence } from "../../core/episode/ledger.ts"
import { RunFailed } from "../../core/errors.ts"
import type { BatchRow } from "../../core/training/batch.ts"
import { Trainer } from "../../core/training/trainer.ts"
import type { Worker } from "../engines/local-worker.ts"
import { withImages } from "./local-images.ts"

const Update = z.object({ loss: z.number(), gradientNorm: z.number() })
const PolicyUpdate = Update.extend({
  clippedShare: z.number(),
  truncatedShare: z.number(),
  kl: z.number().optional(),
  meanLogprobGap: z.number().optional(),
  maxLogprobGap: z.number().optional(),
  meanStaleGap: z.number().optional(),
})

const tokensOf = ({ promptIds, responseIds, mask }: Sequence) => ({
  prompt: [...promptIds],
  response: [...responseIds],
  mask: [...mask],
})

/** How many of the tokens at mask 1 come no later than the last that older weights sampled. */
function staleIn({ mask, versions, logprobs }: BatchRow, step: number): number {
  const last = versions.findLastIndex((version, index) => version < step - 1 && !Number.isNaN(logprobs[index]))
  return mask.subarray(0, last + 1).reduce((count, each) => count + each, 0)
}

export const rowFor = (step: number) => (row: BatchRow) => ({
  ...tokensOf(row),
  advantage: row.advantage,
  share: row.share,
  logprobs: [...row.logprobs.filter((_, index) => row.mask[index])],
  stale: staleIn(row, step),
})

/** With no `samplers`, the engine is `worker` itself, and new weights need no copying. */
export function localTrainer(worker: Worker, samplers: ReadonlyArray<Worker>): Trainer["Service"] {
  const tell = (to: Worker, method: string, params: object) => Effect.asVoid(to.request(method, params, z.unknown()))
  const failing = (what: string) =>
    Effect.mapError(({ message }: RunFailed) => new RunFailed({ message: `${what}. ${message}` }))

  const handOver = Effect.fnUntraced(function* (version: number, scratch: string) {
    const file = resolve(join(scratch, "published.safetensors"))
    yield* Effect.addFinalizer(() => Effect.sync(() => rmSync(file, { force: true })))
    yield* tell(worker, "export", { file }).pipe(failing(`${file} cannot be written`))
    // One that has died samples no more, so the others can go on without it.
    const take = (sampler: Worker) =>
      Effect.catch(tell(sampler, "publish", { version, file }), (error) =>
        sampler.isAlive() || !samplers.some(({ isAlive }) => isAlive()) ? error : Effect.void,
      )
    yield* Effect.forEach(samplers, take, { concurrency: "unbounded" })
  }, Effect.scoped)

  return Trainer.of({
    imitate: (sequences, learningRate) =>
      Effect.flatMap(withImages(worker, sequences, tokensOf), (send) =>
        worker.request("imitate", { rows: sequences.map(send), learning_rate: learningRate }, Update),
      ),

    reinforce: Effect.fnUntraced(function* ({ rows }, step, settings) {
      const send = yield* withImages(worker, rows, rowFor(step))
      const parts = [...Map.groupBy(rows, ({ part }) => part).values()].map((some) => some.map(send))
      const objective = {
        clip_low: settings.clipLow,
        clip_high: settings.clipHigh,
        kl: settings.kl,
        importance: settings.importanceSampling,
        importance_cap: settings.importanceCap,
      }
      const { learningRate, sampling } = settings
      const params = { parts, step, objective, learning_rate: learningRate, temperature: sampling.temperature }
      return yield* worker.request("reinforce", params, PolicyUpdate)
    }),

    publish: (version, scratch) =>
      samplers.length > 0 ? handOver(version, scratch) : tell(worker, "publish", { version }),

    checkpoint: (folder, step) =>
      tell(worker, "checkpoint", { folder: resolve(folder), step }).pipe(failing(`Step ${step} cannot be saved`)),

    restore: (folder) =>
      tell(worker, "restore", { folder: resolve(folder) }).pipe(
        failing(`${folder} cannot be loaded; without it, the run would go on from the checkpoint before`),
      ),

    save: (folder) => tell(worker, "save", { folder: resolve(folder) }).pipe(failing(`${folder} cannot be written`)),
  })
}
