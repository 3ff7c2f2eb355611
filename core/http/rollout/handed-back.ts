/** An engine that has the caller sample, one turn at a time, for one episode. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { ChatEngine, Generation, TokenEngine } from "../../episode/engine.ts"
import { engineFault, type Fault } from "../../errors.ts"
import type { Outbox } from "./outbox.ts"
import type { Answer } from "./protocol.ts"

/** The `Engine` of a service that has none. Its callers limit their own load, so it always has room. */
export const noEngine: ChatEngine = {
  kind: "chat",
  complete: () => engineFault("The service has no engine of its own."),
  load: Effect.succeed({ running: 1, waiting: 0 }),
}

function outcomeOf(answer: Answer): Effect.Effect<Generation | null, Fault> {
  if ("error" in answer) return engineFault(`The caller's engine failed: ${answer.error.slice(0, 2000)}`)
  if ("contextFull" in answer) return Effect.succeed(null)
  const { ids, logprobs, version, versions } = answer
  return Effect.succeed({
    ids: Int32Array.from(ids),
    logprobs: logprobs ? Float32Array.from(logprobs) : null,
    version: versions?.[0] ?? version ?? null,
    ...(versions && { versions: Int32Array.from(versions) }),
  })
}

export function handBack(id: string, outbox: Outbox) {
  let turn = 0
  let awaited: Deferred.Deferred<Generation | null, Fault> | undefined

  const generate: TokenEngine["generate"] = (request) =>
    Effect.suspend(() => {
      awaited = Deferred.makeUnsafe()
      const { prompt, media = [], stopIds, stops, maxTokens, temperature, topP, seed } = request
      const sampling = { stopIds, ...(stops && { stops: stops.strings }), maxTokens, temperature, topP, seed }
      outbox.add({ type: "turn", id, turn: ++turn, promptIds: [...prompt], media, ...sampling })
      return Deferred.await(awaited)
    })

  return {
    generate,
    /** Gives whether that turn was ever asked for. */
    answer(number: number, answer: Answer): boolean {
      if (awaited && number === turn) Deferred.doneUnsafe(awaited, outcomeOf(answer))
      return number >= 1 && number <= turn
    },
  }
}
