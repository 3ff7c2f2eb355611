/**
 * A block's text, arranged to be searched. Each passage (a message, a call, a reason) is kept once, in lower case, as the
 * episodes of a group repeat much of each other. A search is a scan, so its cost does not depend on how common a word is.
 */
import { callsIn, textOf } from "../../core/episode/messages.ts"
import type { StoredEpisode } from "../../core/run/stored-episode.ts"
import { asBlob, bufferOf } from "./database.ts"

/** No UTF-8 holds this byte, so nothing is found across two passages. */
const APART = 0xff

export type PackedPassages = {
  readonly passages: Uint8Array
  /** Where each passage ends. */
  readonly ends: Uint8Array
  /** For each line: how many passages it has, then their numbers. */
  readonly owned: Uint8Array
}

/** Only sigma's lower case depends on what follows it. */
export const folded = (text: string): string => text.toLowerCase().replaceAll("ς", "σ")

const passagesOf = ({ messages, verdicts, terms = [], fault }: StoredEpisode): Array<string> => [
  ...messages.flatMap((message) => [
    textOf(message.content, () => "\n"),
    ("reasoning_content" in message && message.reasoning_content) || "",
    ...callsIn(message).flatMap((call) => [call.function.name, call.function.arguments]),
  ]),
  ...verdicts.flatMap(({ evaluator, reason }) => [evaluator, reason]),
  ...terms.map(({ reason }) => reason),
  fault?.message ?? "",
]

export class Passages {
  readonly #numbers = new Map<string, number>()
  readonly #owned: Array<number> = []

  /** Call it for every line, a damaged one too. */
  add(episode: StoredEpisode | undefined): void {
    const own = new Set(episode ? passagesOf(episode) : [])
    this.#owned.push(own.size)
    for (const passage of own) {
      if (!this.#numbers.has(passage)) this.#numbers.set(passage, this.#numbers.size)
      this.#owned.push(this.#numbers.get(passage) ?? 0)
    }
  }

  pack(): PackedPassages {
    const texts = Array.from(this.#numbers.keys(), folded)
    const size = texts.reduce((total, text) => total + Buffer.byteLength(text) + 1, 0)
    const passages = Buffer.alloc(size, APART)
    let end = 0
    const ends = Uint32Array.from(texts, (text) => {
      end += passages.write(text, end) + 1
      return end
    })
    return { passages, ends: asBlob(ends), owned: asBlob(Uint32Array.from(this.#owned)) }
  }
}

/** For each of the block's lines, 1 if it holds the text, which must be folded. */
export function linesHolding(text: Buffer, packed: PackedPassages, lines: number): Uint8Array {
  const passages = Buffer.from(packed.passages.buffer, packed.passages.byteOffset, packed.passages.length)
  const [ends, owned] = [new Uint32Array(bufferOf(packed.ends)), new Uint32Array(bufferOf(packed.owned))]
  const holds = new Uint8Array(ends.length)
  for (let [found, passage] = [passages.indexOf(text), 0]; found >= 0; found = passages.indexOf(text, ends[passage])) {
    while ((ends[passage] ?? Number.POSITIVE_INFINITY) <= found) passage++
    if (passage >= ends.length) break
    holds[passage] = 1
  }
  let next = 0
  return new Uint8Array(lines).map(() => {
    const from = next + 1
    next = from + (owned[next] ?? 0)
    return Number(owned.subarray(from, next).some((passage) => holds[passage] === 1))
  })
}
