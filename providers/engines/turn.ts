/** One turn from a server. Where the server ends it early, it is asked again with what was sampled so far. */
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { Generation, TurnRequest } from "../../core/episode/engine.ts"
import { NO_VERSION } from "../../core/episode/ledger.ts"
import { engineFault, type Fault } from "../../core/errors.ts"
import { deriveSeed } from "../../core/random.ts"
import { isContextFull } from "./api.ts"
import { NOTHING_YET, type Piece, type TokenServer } from "./token-server.ts"

/** Long enough for another trainer to load a large model's weights. */
const MOST_PAUSE_SECONDS = 900

/** With `sameTokenizer` unproven, a stop on a token that ends no turn is the only sign of another model. */
export const sampleTurn = Effect.fnUntraced(function* (
  server: TokenServer,
  request: TurnRequest,
  sameTokenizer: boolean,
): Effect.fn.Return<Generation | null, Fault> {
  const { name } = server.api
  const { stops, stopIds, maxTokens } = request
  // A server with no tokenizer refuses stop strings.
  let asked = sameTokenizer ? request : Struct.omit(request, ["stops"])
  const pieces: Array<Piece> = []

  for (let sampled = 0, idle = 0; ; ) {
    const piece = yield* samplePiece(server, asked)
    if (!piece) break
    pieces.push(piece)
    const { ids, finish } = piece
    sampled += ids.length
    if (finish === "length" || sampled >= maxTokens || ids.some((id) => stopIds.includes(id))) break
    // No server sees a stop string that began in an earlier piece.
    if (stops?.within(Int32Array.from(pieces.flatMap((each) => each.ids)))) break
    if (finish === "stop" && !(sameTokenizer && ids.length > 0)) {
      return yield* engineFault(
        `${name} stopped on token ${ids.at(-1)}, which ends no turn of ${server.tokenizer}. Is that its model?`,
      )
    }
    if (ids.length > 0) {
      idle = 0
      const prompt = Int32Array.from([...asked.prompt, ...ids])
      // The same seed would draw the same random numbers again.
      asked = { ...asked, prompt, seed: deriveSeed(request.seed, sampled), maxTokens: maxTokens - sampled }
      continue
    }
    if (idle > MOST_PAUSE_SECONDS) {
      return yield* engineFault(`${name} has been paused, or has aborted every request, for ${MOST_PAUSE_SECONDS} s.`)
    }
    const seconds = Math.min(0.05 + idle / 4, 2)
    yield* Effect.sleep(seconds * 1000)
    idle += seconds
  }
  return joined(pieces, stopIds, server.isExact(request))
})

/** Gives nothing when the context is full. */
function samplePiece(server: TokenServer, request: TurnRequest): Effect.Effect<Piece | undefined, Fault> {
  return server.sample(request).pipe(
    // The prompt's copy goes no further: it is larger than all the rest, and what an old episode holds is collected late.
    Effect.flatMap(({ prompt: seen, ...piece }) => {
      const { ids, logprobs } = piece
      if (logprobs.length !== ids.length) {
        return engineFault(`${server.api.name} gave ${logprobs.length} log-probabilities for ${ids.length} tokens.`)
      }
      const differs = ids.length > 0 && difference(request, seen)
      return differs ? engineFault(`${server.api.name} ${differs}`) : Effect.succeed(piece)
    }),
    Effect.catchTag("ApiError", (error) => {
      if (isContextFull(error)) return Effect.undefined
      if (error.status === 503 && /paused/i.test(error.message)) return Effect.succeed(NOTHING_YET)
      return engineFault(error.message)
    }),
  )
}

function difference({ prompt, media = [] }: TurnRequest, seen: Piece["prompt"]): string | undefined {
  if (seen === undefined || seen === null) {
    return media.length > 0 ? "does not say how it expanded the images, so its prompt cannot be checked." : undefined
  }
  const length = typeof seen === "number" ? seen : seen.length
  if (length === prompt.length && (typeof seen === "number" || seen.every((id, at) => id === prompt[at]))) return
  const hint = media.length > 0 ? " Does it resize images as the model's own processor does?" : ""
  return `sampled from another prompt than the one it was sent (${length} tokens for ${prompt.length}).${hint}`
}

function joined(pieces: ReadonlyArray<Piece>, stopIds: ReadonlyArray<number>, isExact: boolean): Generation | null {
  const all = ([] as Array<number>).concat(...pieces.map(({ ids }) => ids))
  if (all.length === 0 && pieces.at(-1)?.finish !== "length") return null
  // llama.cpp takes no stop ids, and may have gone on past one.
  const length = all.findIndex((id) => stopIds.includes(id)) + 1 || all.length
  const logprobs = ([] as Array<number>).concat(...pieces.map((piece) => piece.logprobs))
  const sampled = {
    ids: new Int32Array(all.slice(0, length)),
    logprobs: isExact ? new Float32Array(logprobs.slice(0, length)) : null,
  }
  if (pieces.every(({ labels }) => !labels)) return { ...sampled, version: null }
  const versions = new Int32Array(
    pieces.flatMap(({ ids, labels }) => ids.map((_, at) => versionIn(labels?.[at]))).slice(0, length),
  )
  const [first = NO_VERSION] = versions
  return { ...sampled, version: first === NO_VERSION ? null : first, versions }
}

const versionIn = (label = ""): number => (/^\d{1,9}$/.test(label) ? Number(label) : NO_VERSION)
