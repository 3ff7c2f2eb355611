/** Trains the model that the local engine samples from, in the same process, so new weights need no copying. */
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { Sequence } from "../../core/episode/ledger.ts"
import { Trainer } from "../../core/training/trainer.ts"
import type { Worker } from "../engines/local-worker.ts"

const Update = z.object({ loss: z.number(), gradientNorm: z.number() })
const PolicyUpdate = Update.extend({ meanLogprobGap: z.number(), maxLogprobGap: z.number() })

const tokensOf = ({ promptIds, responseIds, mask }: Sequence) => ({
  prompt: [...promptIds],
  response: [...responseIds],
  mask: [...mask],
})

export const localTrainer = ({ request }: Worker): Trainer["Service"] =>
  Trainer.of({
    imitate: (sequences, learningRate) =>
      request("imitate", { rows: sequences.map(tokensOf), learning_rate: learningRate }, Update),

    reinforce({ rows, tokens }, { version, learningRate, temperature }) {
      const sent = rows.map((row) => ({
        ...tokensOf(row),
        advantage: row.advantage,
        logprobs: [...row.logprobs.filter((_, index) => row.mask[index])],
      }))
      return request(
        "reinforce",
        { rows: sent, tokens, version, learning_rate: learningRate, temperature },
        PolicyUpdate,
      )
    },

    save: (folder) => Effect.asVoid(request("save", { folder: resolve(folder) }, z.unknown())),
  })
