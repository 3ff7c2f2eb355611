/** A caller's events, in order. One is kept until the caller says that it has it, so a lost reply loses nothing. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

/** A reply stops growing here, though it always holds one event. */
const MOST_CHARACTERS = 8 * 2 ** 20

export class Outbox {
  readonly #events: Array<{ readonly json: string; readonly onReceived: (() => void) | undefined }> = []
  readonly #filled = Latch.makeUnsafe()
  #received = 0

  get last(): number {
    return this.#received + this.#events.length
  }

  add(event: object, onReceived?: () => void): void {
    this.#events.push({ json: JSON.stringify({ number: this.last + 1, ...event }), onReceived })
    this.#filled.openUnsafe()
  }

  /** Forgets the events up to `after`, and gives those that follow as JSON. */
  read(after: number, seconds: number): Effect.Effect<string> {
    return Effect.suspend(() => {
      for (const { onReceived } of this.#events.splice(0, after - this.#received)) onReceived?.()
      this.#received = Math.max(this.#received, after)
      if (this.#events.length === 0) this.#filled.closeUnsafe()
      return Effect.map(Effect.timeoutOption(this.#filled.await, seconds * 1000), () => this.#first())
    })
  }

  #first(): string {
    const texts: Array<string> = []
    let size = 0
    for (const { json } of this.#events) {
      if (size > MOST_CHARACTERS) break
      texts.push(json)
      size += json.length
    }
    return `{"events":[${texts.join(",")}]}`
  }
}
