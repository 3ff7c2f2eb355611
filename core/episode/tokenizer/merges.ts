/** Byte-pair encoding on token ids. The merges are held in typed arrays, as a model has up to half a million. */

const NONE = -1
/** A rank and a position make one number, which sorts by rank and then from the left. */
const POSITIONS = 2 ** 32

export class Merges {
  /** Three ids for each rank: the left, the right, and what they become. */
  readonly #rules: Int32Array
  /** A hash table of ranks, with linear probing. */
  readonly #slots: Int32Array

  constructor(rules: Int32Array) {
    this.#rules = rules
    this.#slots = new Int32Array(2 ** Math.ceil(Math.log2(rules.length + 2))).fill(NONE)
    for (let at = 0; at < rules.length; at += 3) this.#slots[this.#slotOf(rules[at] ?? 0, rules[at + 1] ?? 0)] = at / 3
  }

  /** Joins the pair with the lowest rank, the leftmost first, until no pair has one. It uses `ids` up. */
  apply(ids: Array<number>): Array<number> {
    const [previous, next] = [ids.map((_, at) => at - 1), ids.map((_, at) => at + 1)]
    const pairs: Array<number> = []
    const rankAt = (at: number) => this.#slots[this.#slotOf(ids[at] ?? NONE, ids[next[at] ?? NONE] ?? NONE)] ?? NONE
    function offer(at: number): void {
      const rank = rankAt(at)
      if (rank !== NONE) push(pairs, rank * POSITIONS + at)
    }

    for (let at = 0; at < ids.length - 1; at++) offer(at)
    while (pairs.length > 0) {
      const pair = popLeast(pairs)
      const [rank, at] = [Math.floor(pair / POSITIONS), pair % POSITIONS]
      // One of the two may have been merged since.
      if (rankAt(at) !== rank) continue
      const right = next[at] ?? NONE
      const after = next[right] ?? ids.length
      ids[at] = this.#rules[3 * rank + 2] ?? NONE
      ids[right] = NONE
      next[at] = after
      previous[after] = at
      if (at > 0) offer(previous[at] ?? 0)
      offer(at)
    }
    return ids.filter((id) => id !== NONE)
  }

  /** Where this pair's rank is, or would be. */
  #slotOf(left: number, right: number): number {
    const mask = this.#slots.length - 1
    const hash = Math.imul(left, 0x9e3779b1) ^ Math.imul(right, 0x85ebca6b)
    for (let slot = (hash ^ (hash >>> 15)) & mask; ; slot = (slot + 1) & mask) {
      const rank = this.#slots[slot] ?? NONE
      if (rank === NONE || (this.#rules[3 * rank] === left && this.#rules[3 * rank + 1] === right)) return slot
    }
  }
}

/** The pairs wait in a binary heap, or one long word would take time by the square of its length. */
function push(heap: Array<number>, value: number): void {
  let at = heap.length
  for (; at > 0 && (heap[(at - 1) >> 1] ?? 0) > value; at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1] ?? 0
  heap[at] = value
}

function popLeast(heap: Array<number>): number {
  const [least = 0] = heap
  const last = heap.pop() ?? 0
  for (let at = 0; at < heap.length; ) {
    const left = 2 * at + 1
    const child = (heap[left + 1] ?? Number.POSITIVE_INFINITY) < (heap[left] ?? 0) ? left + 1 : left
    const below = heap[child] ?? Number.POSITIVE_INFINITY
    heap[at] = Math.min(below, last)
    if (below >= last) break
    at = child
  }
  return least
}
