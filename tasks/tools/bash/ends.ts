/** The two ends of a text of any length, in bounded memory. */
export class Ends {
  readonly #half: number
  #head = ""
  #tail = ""
  #length = 0

  constructor(most: number) {
    this.#half = Math.ceil(most / 2)
  }

  get isFull(): boolean {
    return this.#length > 2 * this.#half
  }

  add(text: string): void {
    const room = this.#half - this.#head.length
    this.#head += text.slice(0, room)
    this.#tail += text.slice(room)
    this.#length += text.length
    if (this.#tail.length > 2 * this.#half) this.#tail = this.#tail.slice(-this.#half)
  }

  toString(): string {
    const note = this.isFull ? `\n[${this.#length - 2 * this.#half} characters left out]\n` : ""
    return (this.#head + note + this.#tail.slice(-this.#half)).toWellFormed()
  }
}
