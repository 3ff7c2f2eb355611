/** Ends a sandbox that has written too much. Few file systems give an unprivileged user a quota, so it is measured. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"

/** `written` gives bytes, and `end` stops all that runs in the sandbox. */
export const watchDisk = Effect.fnUntraced(function* (
  limit: number | undefined,
  written: Effect.Effect<number, unknown>,
  end: Effect.Effect<void>,
) {
  let over = false
  const isOverNow = Effect.gen(function* () {
    if (limit === undefined || over) return over
    over = (yield* Effect.orElseSucceed(written, () => 0)) >= limit
    if (over) yield* end
    return over
  })
  const round = Effect.flatMap(Effect.timed(isOverNow), ([took]) =>
    Effect.sleep(Math.max(1000, 10 * Duration.toMillis(took))),
  )
  if (limit !== undefined) yield* Effect.forkScoped(Effect.forever(round))
  return { isOverNow, wasOver: (): boolean => over }
})
