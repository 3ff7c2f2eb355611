/** The engine as one choice uses it: with the client's raw prompt and stops, and with each prompt's length counted. */
import * as Effect from "effect/Effect"
import { endOfStop } from "../../episode/actions/stops.ts"
import type { ChatEngine, Engine, TokenEngine, TurnRequest } from "../../episode/engine.ts"
import type { Format } from "../../episode/formats/format.ts"
import { plainIn } from "../../episode/speech.ts"
import type { Actions } from "../../task/actions.ts"

interface Asked {
  readonly ids: Int32Array | undefined
  readonly actions: Actions | undefined
  readonly stops: ReadonlyArray<string>
}

const opening = (format: Format, ids: Int32Array): Format => ({
  ...format,
  prompt: () => ids,
  plain: (wrapping) => ({ ...plainIn(format, wrapping), prompt: () => ids }),
})

/** This only spares the engine work. The text is cut whether it stops or not. */
function stopping(request: TurnRequest, format: Format, { actions, stops }: Asked): TurnRequest {
  if (!actions || stops.length === 0) return request
  const strings = [...(request.stops?.strings ?? []), ...stops]
  const within = (ids: Int32Array) => endOfStop(plainIn(format, actions).decode(ids), strings) !== undefined
  return { ...request, stops: { strings, within } }
}

export function forClient(engine: Engine["Service"], asked: Asked, onPrompt: (tokens: number) => void) {
  const count = (tokens = 0) => Effect.sync(() => onPrompt(tokens))
  if (engine.kind === "chat") {
    const complete: ChatEngine["complete"] = (request) =>
      Effect.tap(engine.complete(request), (completion) => count(completion?.promptTokens))
    return { ...engine, complete }
  }
  const generate: TokenEngine["generate"] = (request) =>
    Effect.andThen(count(request.prompt.length), engine.generate(stopping(request, engine.format, asked)))
  return { ...engine, generate, format: asked.ids ? opening(engine.format, asked.ids) : engine.format }
}
