/** Counts tests as they end, and says when to stop. */
import type { Judgement } from "../../../core/task/evaluators/evaluator.ts"

interface Outcome {
  /** Empty if it passed. */
  readonly failure: string
  /** Whether the program hung or died, which is slow to find out. */
  readonly lost?: boolean | undefined
  /** False for a line that only sets something up, which earns nothing. */
  readonly asked?: boolean | undefined
}

/** After so many, the remaining tests count as failed. */
const MOST_LOSSES = 3

export class Tally {
  total = 0
  ended = 0
  passed = 0
  #idle = 0
  #losses = 0
  #first = ""
  readonly #partial: boolean

  constructor(partial: boolean) {
    this.#partial = partial
  }

  add({ failure, lost = false, asked = true }: Outcome): void {
    this.ended++
    this.#losses += Number(lost)
    if (failure) this.#first ||= `test ${this.ended} of ${this.total} failed: ${failure}`
    else if (asked) this.passed++
    else this.#idle++
  }

  get isOver(): boolean {
    return this.ended >= this.total || this.#losses >= MOST_LOSSES || (!this.#partial && this.#first !== "")
  }

  /** There is none if no test made any use of the program. */
  get judgement(): Judgement | undefined {
    const counted = this.total - this.#idle
    if (counted === 0) return undefined
    if (!this.#first) return { score: 1, reason: `passed ${counted} of ${counted}` }
    return this.#partial
      ? { score: this.passed / counted, reason: `passed ${this.passed} of ${counted}; ${this.#first}` }
      : { score: 0, reason: this.#first }
  }
}
