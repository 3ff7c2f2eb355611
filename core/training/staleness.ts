/**
 * Step k updates version k - 1 to version k. A token's staleness is how far its version is behind the one that is
 * updated with it. Each group belongs to a step from the start, and waits to begin until it cannot be too stale for it.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Episode } from "../episode/episode.ts"
import { NO_VERSION } from "../episode/ledger.ts"
import type { Settings } from "../run/settings.ts"

export const stalenessBound = ({ placement, maxStaleness }: Settings): number =>
  placement === "async" ? maxStaleness : 0

export const oldestAllowed = (step: number, bound: number): number => step - 1 - bound

/** That of its oldest token. */
export function stalenessOf({ step, sequences }: Episode): number {
  const older = (oldest: number, version: number) => (version === NO_VERSION ? oldest : Math.min(oldest, version))
  return step - 1 - sequences.reduce((oldest, { versions }) => versions.reduce(older, oldest), step - 1)
}

/** The version that every engine has reached. */
export class Published {
  readonly #awaited = new Map<number, Deferred.Deferred<void>>()
  #version: number

  constructor(version: number) {
    this.#version = version
  }

  reached(version: number): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (version <= this.#version) return Effect.void
      const signal = this.#awaited.get(version) ?? Deferred.makeUnsafe()
      this.#awaited.set(version, signal)
      return Deferred.await(signal)
    })
  }

  readonly advance: Effect.Effect<void> = Effect.suspend(() => {
    const signal = this.#awaited.get(++this.#version)
    this.#awaited.delete(this.#version)
    return signal ? Effect.asVoid(Deferred.succeed(signal, undefined)) : Effect.void
  })
}
