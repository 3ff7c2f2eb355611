/** A corpus's text, compressed in small blocks outside the JavaScript heap. */
import { deflateRawSync, inflateRawSync } from "node:zlib"

const BLOCK_CHARACTERS = 32 * 2 ** 10

export class Passages {
  readonly #blocks: Array<{ readonly first: number; readonly bytes: Uint8Array }> = []
  #open: Array<string> = []
  #characters = 0
  #sealed = 0

  add(passage: string): void {
    this.#open.push(passage)
    this.#characters += passage.length + 1
    if (this.#characters < BLOCK_CHARACTERS) return
    // Copied, since zlib's result may be a view of a larger buffer.
    const bytes = new Uint8Array(deflateRawSync(JSON.stringify(this.#open), { level: 1 }))
    this.#blocks.push({ first: this.#sealed, bytes })
    this.#sealed += this.#open.length
    this.#open = []
    this.#characters = 0
  }

  at(index: number): string {
    let [low, high] = [0, this.#blocks.length - 1]
    while (low < high) {
      const middle = Math.ceil((low + high) / 2)
      if ((this.#blocks[middle]?.first ?? 0) <= index) low = middle
      else high = middle - 1
    }
    const block = this.#blocks[low]
    if (!block || index >= this.#sealed) return this.#open[index - this.#sealed] ?? ""
    return JSON.parse(inflateRawSync(block.bytes).toString())[index - block.first]
  }
}
