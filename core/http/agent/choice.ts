/** One choice is one episode of the rollout. This looks on, and tells it in pieces. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Lease } from "../../environment/lease.ts"
import type { Meter } from "../../episode/agent-loop.ts"
import type { Engine, Sampling } from "../../episode/engine.ts"
import type { Stop } from "../../episode/episode.ts"
import type { Message } from "../../episode/messages.ts"
import type { Transcript } from "../../episode/transcript.ts"
import type { Onlooker } from "../../rollout/request.ts"
import type { Rollout } from "../../rollout/rollout.ts"
import { forClient } from "./client-engine.ts"
import { noRoom, type Prompt } from "./prompts.ts"
import { Refusal } from "./refusal.ts"
import { type Telling, tellingFor } from "./telling.ts"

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
  readonly engine: Engine["Service"]
  readonly play: Rollout["play"]
}

/** All that a retry starts afresh. */
class Attempt {
  readonly telling: Telling
  /** The pieces that were not passed on. */
  readonly kept: Array<Piece> = []
  promptTokens: number | undefined
  tokens = 0
  #seen: number

  constructor(lease: Lease, stops: ReadonlyArray<string>) {
    this.telling = tellingFor(lease, stops)
    this.#seen = lease.spec.instruction.length
  }

  unseen(messages: ReadonlyArray<Message>, stop?: Stop): Piece {
    const steps = messages.slice(this.#seen)
    this.#seen += steps.length
    return { text: this.telling.add(steps, stop), steps }
  }

  end(messages: ReadonlyArray<Message>, ended: Stop): Ending {
    const pieces = [...this.kept, this.unseen(messages, ended)]
    const stop = this.telling.hasStopped() ? "answered" : ended
    return {
      text: pieces.map(({ text }) => text).join(""),
      steps: pieces.flatMap(({ steps }) => steps),
      reasoning: this.telling.reasoning(),
      finish: stop === "answered" || stop === "tool_ended" ? "stop" : "length",
      stop,
      promptTokens: this.promptTokens ?? 0,
      tokens: this.tokens,
    }
  }
}

export const playChoice = Effect.fnUntraced(function* (agent: Agent, choice: Choice) {
  const { id, task, seed, sampling, ids, passOn, onSharedEffect } = choice
  const home: Agent["engine"] = yield* agent.engine.forEpisode ?? Effect.succeed(agent.engine)
  const stopped = yield* Deferred.make<void>()
  let last: Attempt | undefined
  let passedOn = false

  function engine(lease: Lease): Agent["engine"] {
    const attempt = new Attempt(lease, choice.stops)
    last = attempt
    return forClient(home, { ids, actions: lease.spec.actions, stops: attempt.telling.stops }, (tokens) => {
      attempt.promptTokens ??= tokens
    })
  }

  function follow({ messages }: Transcript, meter: Meter): Meter {
    const attempt = last
    if (!attempt) throw new Error("An attempt has its engine before it is followed.")
    const look = Effect.suspend(() => {
      const piece = attempt.unseen(messages)
      if (!passOn) attempt.kept.push(piece)
      else if (piece.steps.length > 0) {
        passedOn = true
        passOn(piece)
      }
      // An action that comes after the client's stop must not run.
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
  const request = { id, task, group: id, step: 0, seed, sampling, onlooker, engine, cancelled: Deferred.await(stopped) }
  const { fault, stop, messages } = yield* Effect.orDie(agent.play(request))
  if (fault) {
    const status = fault.by === "engine" ? 502 : 503
    return yield* new Refusal({ status, code: `${fault.by}_fault`, message: fault.message })
  }
  return last && messages.length > task.spec().instruction.length ? last.end(messages, stop) : yield* noRoom()
}, Effect.scoped)
