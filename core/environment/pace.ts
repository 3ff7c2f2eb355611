/** Spaces out the calls to a shared server, across all episodes. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"

/** Waits for the next turn to call the server that `key` names. */
export type Pace = (key: string, callsPerSecond: number) => Effect.Effect<void>

export function makePace(): Pace {
  const lines = new Map<string, { readonly front: Semaphore.Semaphore; next: number }>()
  return (key, callsPerSecond) => {
    const line = lines.get(key) ?? { front: Semaphore.makeUnsafe(1), next: 0 }
    lines.set(key, line)
    return line.front.withPermit(
      Effect.gen(function* () {
        const early = line.next - (yield* Clock.currentTimeMillis)
        if (early > 0) yield* Effect.sleep(early)
        line.next = (yield* Clock.currentTimeMillis) + 1000 / callsPerSecond
      }),
    )
  }
}
