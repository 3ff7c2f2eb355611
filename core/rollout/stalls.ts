/** Knows what each episode waits for, and says so when nothing moves. */
import * as Effect from "effect/Effect"
import { notify, PATIENCE_SECONDS } from "../progress.ts"

export const WEIGHTS = "the next weights"
export const ROOM = "a free environment"

export const watchForStalls = Effect.gen(function* () {
  const waits = new Map<object, string>()
  let moves = 0
  /** Episodes that are ready ahead of an update are on time, and the trainer's wait is reported by itself. */
  const onlyEarly = (all: ReadonlyArray<string>) =>
    all.includes(WEIGHTS) && all.every((what) => what === WEIGHTS || what === ROOM)

  yield* Effect.forkScoped(
    Effect.gen(function* () {
      for (let seen = -1, still = 0; ; seen = moves) {
        yield* Effect.sleep(PATIENCE_SECONDS * 500)
        const all = seen === moves ? [...waits.values()] : []
        still = all.length > 0 && !onlyEarly(all) ? still + PATIENCE_SECONDS / 2 : 0
        if (still > 0 && still % PATIENCE_SECONDS === 0) yield* notify(describeStall(still, all))
      }
    }),
  )

  /** With `what` left out, the episode is over. */
  return (episode: object, what?: string): void => {
    moves++
    if (what) waits.set(episode, what)
    else waits.delete(episode)
  }
})

function describeStall(seconds: number, waits: ReadonlyArray<string>): string {
  const parts = [...Map.groupBy(waits, (what) => what)].map(
    ([what, { length }]) => `${length} ${length === 1 ? "episode waits" : "episodes wait"} for ${what}`,
  )
  return `Nothing has moved for ${seconds} s: ${parts.join("; ")}.`
}
