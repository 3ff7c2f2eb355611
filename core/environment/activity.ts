/** When the agent was last at work in an environment. A program that dies meanwhile may have died of that. */
import * as Effect from "effect/Effect"

/** The news of a death can come this long after the call that caused it has returned. */
const GRACE_MILLIS = 1000

export class Activity {
  readonly #calls = new Set<{ readonly server: string | undefined; until: number }>()

  /** `server` is that of the tool, if it has one. */
  during<A, E>(server: string | undefined, call: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.suspend(() => {
      const entry = { server, until: Number.POSITIVE_INFINITY }
      for (const old of this.#calls) if (old.until < Date.now()) this.#calls.delete(old)
      this.#calls.add(entry)
      const end = Effect.sync(() => {
        entry.until = Date.now() + GRACE_MILLIS
      })
      return Effect.ensuring(call, end)
    })
  }

  /** A server knows its own calls exactly, and leaves them out. */
  isRecent(except?: string): boolean {
    return [...this.#calls].some(({ server, until }) => until >= Date.now() && (!except || server !== except))
  }

  forget(): void {
    this.#calls.clear()
  }
}
