/** Knows whether a caller is still there. It is while a request of its own is open, and for a time after the last. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"

/** A process that dies hangs up at once. One that is only busy does not, and has all its time. */
const AFTER_HANGING_UP = 15

export const makePresence = Effect.fnUntraced(function* (seconds: number) {
  const clock = yield* Clock.Clock
  let open = 0
  let expires = 0
  function renew(term = seconds): void {
    expires = clock.currentTimeMillisUnsafe() + Math.min(seconds, term) * 1000
  }
  renew()

  return {
    renew: () => renew(),
    during: <A>(request: Effect.Effect<A>): Effect.Effect<A> =>
      Effect.acquireUseRelease(
        Effect.sync(() => open++),
        () => request,
        (_, exit) =>
          Effect.sync(() => {
            open--
            renew(exit._tag === "Success" ? seconds : AFTER_HANGING_UP)
          }),
      ),
    gone: Effect.gen(function* () {
      while (open > 0 || expires > clock.currentTimeMillisUnsafe()) yield* Effect.sleep(Math.min(seconds, 1) * 1000)
    }),
  }
})
