/** Lets a limited number in at once: the lowest rank first, and else in the order in which they came. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { Level } from "./level.ts"

interface Ticket {
  readonly rank: number
  readonly turn: Deferred.Deferred<void>
  /** Ends its stay in the queue, or later inside. */
  leave: () => void
}

export class Gate {
  readonly inside: Level
  readonly queue: Level
  readonly #waiting = new Map<number, Set<Ticket>>()
  #limit: number
  #admitting = false

  constructor(limit: number, now: () => number) {
    this.#limit = limit
    this.inside = new Level(now)
    this.queue = new Level(now)
  }

  /** A lower limit turns nobody out. */
  resize(limit: number): void {
    this.#limit = limit
    this.#admit()
  }

  through<A, E, R>(rank: number, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.acquireUseRelease(
      Effect.sync(() => this.#join(rank)),
      ({ turn }) => Effect.andThen(Deferred.await(turn), work),
      (ticket) => Effect.sync(() => this.#leave(ticket)),
    )
  }

  #join(rank: number): Ticket {
    const ticket = { rank, turn: Deferred.makeUnsafe<void>(), leave: this.queue.enter() }
    this.#waiting.set(rank, (this.#waiting.get(rank) ?? new Set()).add(ticket))
    this.#admit()
    return ticket
  }

  #leave(ticket: Ticket): void {
    this.#remove(ticket)
    this.#admit()
  }

  #remove(ticket: Ticket): void {
    ticket.leave()
    const line = this.#waiting.get(ticket.rank)
    if (line?.delete(ticket) && line.size === 0) this.#waiting.delete(ticket.rank)
  }

  #admit(): void {
    // A fiber that is let in runs at once, and may leave before this returns. Nested, a long queue would overflow the stack.
    if (this.#admitting) return
    this.#admitting = true
    while (this.inside.count < this.#limit) {
      const [ticket] = this.#waiting.get(Math.min(...this.#waiting.keys())) ?? []
      if (!ticket) break
      this.#remove(ticket)
      ticket.leave = this.inside.enter()
      Deferred.doneUnsafe(ticket.turn, Effect.void)
    }
    this.#admitting = false
  }
}
