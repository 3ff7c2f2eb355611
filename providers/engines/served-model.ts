/** Which of a server's models to use, from its `/v1/models`. */
import * as Effect from "effect/Effect"
import * as z from "zod"
import { BadInput } from "../../core/errors.ts"
import type { Api } from "./api.ts"
import { PUBLISHED } from "./token-server.ts"

/** An adapter has a `parent`, and its `root` is its folder. */
const Card = z.object({
  id: z.string(),
  root: z.string().nullish(),
  parent: z.string().nullish(),
  max_model_len: z.int().nullish(),
})

export const listModels = (api: Api) =>
  Effect.map(api.call("models", z.object({ data: z.array(Card).min(1) })), ({ data }) => data)

export const findServed = Effect.fnUntraced(function* (api: Api, model: string | undefined) {
  const all = yield* listModels(api)
  const models = all.filter(({ id, parent }) => !(parent && id.startsWith(PUBLISHED)))
  // A server with one model may call it anything, and `--model` then only says whose tokenizer it has.
  const named = all.find(({ id }) => id === model) ?? all.find(({ root }) => root === model)
  const served = named ?? (models.length === 1 ? models[0] : undefined)
  if (!served) {
    return yield* new BadInput({ message: `Choose with --model among: ${models.map(({ id }) => id).join(", ")}.` })
  }
  const base = all.find(({ id }) => id === served.parent) ?? served
  return {
    id: served.id,
    isAdapter: base !== served,
    model: served.root ?? served.id,
    tokenizer: base.root ?? base.id,
    contextLength: base.max_model_len ?? Number.POSITIVE_INFINITY,
  }
})
