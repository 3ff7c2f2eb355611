/** One choice is one episode of the rollout. This looks on, and tells it in pieces. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Meter, Transcript } from "../../episode/agent-loop.ts"
import type { ChatEngine, Sampling, TokenEngine } from "../../episode/engine.ts"
import type { Stop } from "../../episode/episode.ts"
import type { Message } from "../../episode/messages.ts"
import type { Onlooker } from "../../rollout/request.ts"
import type { Rollout } from "../../rollout/rollout.ts"
import { noRoom, type Prompt } from "./prompts.ts"
import { Refusal } from "./refusal.ts"
import { type Telling, tellAnswer } from "./telling.ts"

export interface Piece {
  readonly text: string
  readonly steps: ReadonlyArray<Message>
}

/** Its text and steps are those that were not passed on. */
export interface Ending extends Piece {
  readonly reasoning: string | undefined
  readonly finish: "stop" | "length"
  readonly stop: Stop
  readonly promptTokens: number
  readonly tokens: number
}

export interface Choice extends Prompt {
  readonly id: string
  readonly seed: number
  readonly sampling: Sampling
  /** The client's. */
  readonly stops: ReadonlyArray<string>
  /** Gets each turn and each turn's observations, as they end. */
  readonly passOn: ((piece: Piece) => void) | undefined
  onSharedEffect(): void
}

export interface Agent {
  readonly engine: TokenEngine | ChatEngine
  readonly play: Rollout["play"]
}

interface Attempt {
  readonly telling: Telling
  readonly kept: Array<Piece>
  promptTokens?: number
  tokens: number
}

export const playChoice = Effect.fnUntraced(function* ({ engine, play }: Agent, choice: Choice) {
  const { id, task, seed, sampling, stops, ids, passOn, onSharedEffect } = choice
  const home: Agent["engine"] = yield* engine.forEpisode ?? Effect.succeed(engine)
  const stopped = yield* Deferred.make<void>()
  const begin = (): Attempt => ({ telling: tellAnswer(stops), kept: [], tokens: 0 })
  const opening = task.spec().instruction.length
  let attempt = begin()
  let [seen, passedOn] = [opening, false]

  function unseen(messages: ReadonlyArray<Message>): Piece {
    const steps = messages.slice(seen)
    seen += steps.length
    return { text: steps.map(attempt.telling.add).join(""), steps }
  }

  function follow({ messages }: Transcript, meter: Meter): Meter {
    attempt = begin()
    seen = opening
    const look = Effect.suspend(() => {
      const piece = unseen(messages)
      passedOn ||= passOn !== undefined && piece.steps.length > 0
      if (!passOn) attempt.kept.push(piece)
      else if (piece.steps.length > 0) passOn(piece)
      return attempt.telling.hasStopped()
        ? Effect.andThen(Deferred.succeed(stopped, undefined), Effect.never)
        : Effect.void
    })
    return {
      atEngine: (turn) => Effect.andThen(look, meter.atEngine(turn)),
      atTools: (tool, calls) => Effect.andThen(look, meter.atTools(tool, calls)),
      onTokens(count) {
        attempt.tokens += count
        meter.onTokens(count)
      },
    }
  }

  const onlooker: Onlooker = { follow, hasPassedOn: () => passedOn, onSharedEffect }
  const own = counting(home, ids, (tokens) => {
    attempt.promptTokens ??= tokens
  })
  const cancelled = Deferred.await(stopped)
  const request = { id, task, group: id, step: 0, seed, sampling, onlooker, cancelled, engine: () => own }
  const { fault, stop, messages } = yield* Effect.orDie(play(request))
  if (fault) {
    const status = fault.by === "engine" ? 502 : 503
    return yield* new Refusal({ status, code: `${fault.by}_fault`, message: fault.message })
  }
  if (messages.length === opening) return yield* noRoom()

  const { telling, kept, promptTokens = 0, tokens } = attempt
  const pieces = [...kept, unseen(messages)]
  const { text, reasoning } = telling.end()
  const finished = telling.hasStopped() || stop === "answered" || stop === "tool_ended"
  return {
    text: pieces.map((piece) => piece.text).join("") + text,
    steps: pieces.flatMap(({ steps }) => steps),
    ...{ reasoning, promptTokens, tokens },
    finish: finished ? "stop" : "length",
    stop: stop === "cancelled" ? "answered" : stop,
  } satisfies Ending
}, Effect.scoped)

/** The same engine, but for the prompt's `ids`, if there are any. `onPrompt` hears how long each turn's prompt is. */
function counting(engine: Agent["engine"], ids: Prompt["ids"], onPrompt: (tokens: number) => void): Agent["engine"] {
  const count = (tokens = 0) => Effect.sync(() => onPrompt(tokens))
  if (engine.kind === "chat") {
    const complete: ChatEngine["complete"] = (request) =>
      Effect.tap(engine.complete(request), (completion) => count(completion?.promptTokens))
    return { ...engine, complete }
  }
  return {
    ...engine,
    format: ids ? { ...engine.format, prompt: () => ids } : engine.format,
    generate: (request) => Effect.andThen(count(request.prompt.length), engine.generate(request)),
  }
}
