/** When the agent was last at work in an environment. A program that dies meanwhile may have died of that. */
import type * as Effect from "effect/Effect"
import { bracketed } from "../bracketed.ts"

/** The news of a death can come this long after the call that caused it has returned. */
const GRACE_MILLIS = 1000

export class Activity {
  #calls: ReadonlyArray<{ readonly server: string | undefined; until: number }> = []

  /** `server` is that of the tool, if it has one. */
  during<A, E>(server: string | undefined, call: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return bracketed(call, () => {
      const [entry, now] = [{ server, until: Number.POSITIVE_INFINITY }, Date.now()]
      this.#calls = this.#calls.filter(({ until }) => until >= now).concat(entry)
      return () => {
        entry.until = Date.now() + GRACE_MILLIS
      }
    })
  }

  /** A server knows its own calls exactly, and leaves them out. */
  isRecent(except?: string): boolean {
    return this.#calls.some(({ server, until }) => until >= Date.now() && (!except || server !== except))
  }

  forget(): void {
    this.#calls = []
  }
}
