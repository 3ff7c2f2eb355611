/** Notes when one episode was where. The time between its spans was spent in a queue. */
import type * as Clock from "effect/Clock"
import type { Span, Trace } from "../episode/episode.ts"

export class Timeline {
  #began: number | undefined
  readonly #spans: Array<Span> = []

  /** Gives the function that ends this span. */
  enter(place: Span[0], clock: Clock.Clock): () => void {
    const now = clock.currentTimeMillisUnsafe()
    this.#began ??= now
    const [began, from] = [this.#began, now - this.#began]
    // The machine's clock may be set back meanwhile.
    return () => this.#spans.push([place, from, Math.max(from, clock.currentTimeMillisUnsafe() - began)])
  }

  /** Nothing, for an episode that was cancelled before it got anywhere. */
  read(): Pick<Trace, "began" | "spans"> | undefined {
    return this.#began === undefined ? undefined : { began: this.#began, spans: this.#spans }
  }
}
