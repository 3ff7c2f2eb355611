/** An episode's numbered images or sounds: those that it was given, and then those that it made. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { Bytes } from "../../../core/task/fields.ts"
import type { Step } from "../../../core/tools/actions.ts"
import type { Commons } from "../../../core/tools/commons.ts"

/** The agent's own mistake, or a limit that it ran into. */
export class Refused extends Data.TaggedError("Refused")<{ readonly message: string }> {}

export const refuse = (message: string) => new Refused({ message })

export const refusedStep = ({ message }: Refused): Effect.Effect<Step> =>
  Effect.succeed({ observation: message, done: false, valid: false })

export const KeptBytes = Bytes.prefault("64M")

export class Shelf {
  readonly #sources: Array<string>
  #room: number

  constructor(given: ReadonlyArray<string>, room: number) {
    this.#sources = [...given]
    this.#room = room
  }

  get count(): number {
    return this.#sources.length
  }

  /** From 1. */
  at(number: number | undefined): string | undefined {
    return this.#sources[(number ?? 0) - 1]
  }

  /** Refuses before the work is done, where its size is known. */
  checkRoom(characters: number): Effect.Effect<void, Refused> {
    return characters > this.#room ? refuse("This episode has no room for more output.") : Effect.void
  }

  /** Gives the first one's number. */
  add(urls: ReadonlyArray<string>): Effect.Effect<number, Refused> {
    const characters = urls.reduce((sum, url) => sum + url.length, 0)
    return Effect.map(this.checkRoom(characters), () => {
      this.#room -= characters
      return this.#sources.push(...urls) - urls.length + 1
    })
  }
}

/** Decoded files are large, so only a few are held at once, by all episodes together. */
export const decodingTurns = Effect.fnUntraced(function* (commons: Commons["Service"], tool: string) {
  const slots = yield* commons.shared(`${tool} turns`, Semaphore.make(4))
  return <A, E>(work: Effect.Effect<A, E>) => Effect.scoped(Effect.andThen(offTheClock(slots.takeScoped(1)), work))
})
