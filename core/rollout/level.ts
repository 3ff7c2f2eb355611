/** Counts what is in one place, and adds that count up over time, so that any two readings give its mean between them. */
import type * as Effect from "effect/Effect"
import { bracketed } from "../bracketed.ts"

export interface Reading {
  /** The sum of all stays so far, in seconds. */
  readonly seconds: number
  /** How long the place has not been empty. */
  readonly occupied: number
  /** How many have left, and the sum of their stays and of those stays' squares. */
  readonly left: number
  readonly stayed: number
  readonly squares: number
}

export class Level {
  count = 0
  readonly #now: () => number
  #since = 0
  #seconds = 0
  #occupied = 0
  #left = 0
  #stayed = 0
  #squares = 0

  /** `now` gives seconds. */
  constructor(now: () => number) {
    this.#now = now
  }

  /** Gives the function that ends this stay. */
  enter(): () => void {
    const entered = this.#catchUp()
    this.count++
    return () => {
      const stay = this.#catchUp() - entered
      this.#stayed += stay
      this.#squares += stay ** 2
      this.count--
      this.#left++
    }
  }

  during<A, E, R>(work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return bracketed(work, () => this.enter())
  }

  read(): Reading {
    this.#catchUp()
    return {
      seconds: this.#seconds,
      occupied: this.#occupied,
      left: this.#left,
      stayed: this.#stayed,
      squares: this.#squares,
    }
  }

  #catchUp(): number {
    const now = this.#now()
    this.#seconds += this.count * (now - this.#since)
    if (this.count > 0) this.#occupied += now - this.#since
    this.#since = now
    return now
  }
}
