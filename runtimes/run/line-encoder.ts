/** Turns lines into bytes in one buffer. New ones would lie about until a collection, and thousands of episodes may end at once. */
import { sum } from "../../core/sum.ts"

/** A larger one, as images make, is not kept. */
const MOST_KEPT = 2 ** 23

/** What it gives holds until it is next called. */
export function lineEncoder(): (lines: ReadonlyArray<string>) => Buffer {
  let kept = Buffer.alloc(0)
  return (lines) => {
    const size = sum(lines.map((line) => Buffer.byteLength(line) + 1))
    if (size > kept.length && size <= MOST_KEPT) kept = Buffer.allocUnsafe(Math.min(2 * size, MOST_KEPT))
    const bytes = size > kept.length ? Buffer.allocUnsafe(size) : kept.subarray(0, size)
    let at = 0
    for (const line of lines) {
      at += bytes.write(line, at)
      bytes[at++] = 0x0a
    }
    return bytes
  }
}
