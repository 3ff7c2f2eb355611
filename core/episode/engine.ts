/** Samples from the policy. A token engine can serve training; a chat engine, evaluation only. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Fault } from "../errors.ts"
import type { Format } from "./formats/format.ts"
import type { Media } from "./media.ts"
import type { Message, Reply, ToolSchema } from "./messages.ts"

export interface Sampling {
  readonly temperature: number
  readonly topP: number
  /** The most tokens in one turn. */
  readonly maxTokens: number
}

export interface Stops {
  readonly strings: ReadonlyArray<string>
  /** Whether a turn's ids spell one. */
  within(ids: Int32Array): boolean
}

export interface TurnRequest extends Sampling {
  /** Each image's span is in it at full length. */
  readonly prompt: Int32Array
  readonly media?: ReadonlyArray<Media>
  readonly stopIds: ReadonlyArray<number>
  /** An engine may stop after the token that completes one of these. What it samples beyond that is dropped. */
  readonly stops?: Stops
  readonly seed: number
}

export interface Generation {
  /** As sampled, with the stop token if there was one. */
  readonly ids: Int32Array
  /** One an id, under the distribution that was sampled from; NaN or `null` where the engine cannot say. */
  readonly logprobs: Float32Array | null
  /** That of the weights which sampled the first id. */
  readonly version: number | null
  /** One an id, from an engine whose weights can change in the middle of a turn. */
  readonly versions?: Int32Array
}

/** Requests that are being sampled, and those that wait for room. */
export interface EngineLoad {
  readonly running: number
  readonly waiting: number
}

interface Serving<Kind> {
  /** Where this is missing or gives nothing, the rollout judges the load by the time that a token takes. */
  readonly load?: Effect.Effect<EngineLoad | undefined>
  /** The engine that one episode sends all its turns to. */
  readonly forEpisode?: Effect.Effect<Kind, never, Scope.Scope>
}

export interface TokenEngine extends Serving<TokenEngine> {
  readonly kind: "tokens"
  readonly format: Format
  readonly contextLength: number
  /** Says that it only reads a request's `prompt`, which is then a view on the episode's ids in place of a copy. */
  readonly borrowsPrompt?: boolean
  /** Gives `null` when the context is full. */
  generate(request: TurnRequest): Effect.Effect<Generation | null, Fault>
}

export interface Completion {
  readonly reply: Reply
  readonly cutShort: boolean
  readonly promptTokens: number
  readonly tokens: number
}

export interface ChatEngine extends Serving<ChatEngine> {
  readonly kind: "chat"
  /** Gives `null` when the context is full. */
  complete(
    request: Sampling & {
      readonly messages: ReadonlyArray<Message>
      readonly tools: ReadonlyArray<ToolSchema>
      readonly seed: number
    },
  ): Effect.Effect<Completion | null, Fault>
}

export class Engine extends Context.Service<Engine, TokenEngine | ChatEngine>()("tiltyard/Engine") {}
