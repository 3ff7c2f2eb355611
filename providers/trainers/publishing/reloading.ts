/** A server whose weights a trainer can change. */
import type * as Effect from "effect/Effect"
import type { ApiError } from "../../engines/api.ts"
import type { TokenServer } from "../../engines/token-server.ts"

/** One version, in a folder that the server can read too. */
export interface Weights {
  readonly name: string
  readonly version: number
  readonly folder: string
  readonly isAdapter: boolean
}

export interface Reloading {
  readonly server: TokenServer
  /** What it would have to be started with, for these settings. */
  readonly lacks: ReadonlyArray<string>
  /** Aborts what is being sampled, and forgets what it computed from the old weights. */
  readonly pause: Effect.Effect<void, ApiError>
  /** One try. */
  readonly resume: Effect.Effect<void, ApiError>
  load(weights: Weights): Effect.Effect<void, ApiError>
  unload(adapter: string): Effect.Effect<void, ApiError>
}
