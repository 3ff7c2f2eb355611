import * as Effect from "effect/Effect"

/** Counts what holds it: now, at most, and in all. */
export function gauge() {
  const level = { now: 0, peak: 0, total: 0 }
  const hold = Effect.acquireRelease(
    Effect.sync(() => {
      level.total++
      level.peak = Math.max(level.peak, ++level.now)
    }),
    () => Effect.sync(() => level.now--),
  )
  return { level, hold, during: (work) => Effect.scoped(Effect.andThen(hold, work)) }
}
