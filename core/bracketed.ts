/** Counts and notes around a wait. Each turn passes through several, so they take no scope and no fiber. */
import * as Effect from "effect/Effect"

/** Calls `begin` before the work, and what that gives after it, however it ends. */
export const bracketed = <A, E, R>(work: Effect.Effect<A, E, R>, begin: () => () => unknown): Effect.Effect<A, E, R> =>
  Effect.suspend(() => {
    let end: (() => unknown) | undefined
    // In this order, so that no interruption can come between `begin` and the finalizer.
    const begun = Effect.suspend(() => {
      end = begin()
      return work
    })
    return Effect.onExitPrimitive(begun, () => void end?.())
  })
