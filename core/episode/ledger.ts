/** An episode's tokens. They only grow, and sampled ids enter exactly as the engine gave them. */
import type { Generation } from "./engine.ts"
import type { Media } from "./media.ts"

/** All but the prompt and `media` are equally long. Where a token has no value, `logprobs` holds NaN and `versions` -1. */
export interface Sequence {
  readonly promptIds: Int32Array
  readonly responseIds: Int32Array
  readonly mask: Uint8Array
  readonly logprobs: Float32Array
  readonly versions: Int32Array
  readonly media: ReadonlyArray<Media>
}

export const NO_VERSION = -1

export class Ledger {
  readonly #prompt: Int32Array
  readonly #spans: Array<Generation & { readonly sampled: boolean }> = []
  #responseLength = 0
  #media: ReadonlyArray<Media>

  constructor(prompt: Int32Array, media: ReadonlyArray<Media> = []) {
    this.#prompt = prompt
    this.#media = media
  }

  get media(): ReadonlyArray<Media> {
    return this.#media
  }

  get responseLength(): number {
    return this.#responseLength
  }

  get length(): number {
    return this.#prompt.length + this.#responseLength
  }

  addSampled(generation: Generation): void {
    this.#spans.push({ ...generation, sampled: true })
    this.#responseLength += generation.ids.length
  }

  /** These spans are counted from the first of `ids`. */
  addObserved(ids: Int32Array, media: ReadonlyArray<Media> = []): void {
    this.#media = [...this.#media, ...media.map((each) => ({ ...each, start: this.length + each.start }))]
    this.#spans.push({ ids, logprobs: null, version: null, sampled: false })
    this.#responseLength += ids.length
  }

  /** All the ids so far: the next request's prompt. */
  ids(): Int32Array {
    const ids = new Int32Array(this.length)
    ids.set(this.#prompt)
    this.#eachSpan((span, start) => ids.set(span.ids, this.#prompt.length + start))
    return ids
  }

  sequence(): Sequence {
    const responseIds = new Int32Array(this.#responseLength)
    const mask = new Uint8Array(this.#responseLength)
    const logprobs = new Float32Array(this.#responseLength).fill(Number.NaN)
    const versions = new Int32Array(this.#responseLength)
    this.#eachSpan((span, start) => {
      responseIds.set(span.ids, start)
      mask.fill(Number(span.sampled), start, start + span.ids.length)
      if (span.versions) versions.set(span.versions, start)
      else versions.fill(span.version ?? NO_VERSION, start, start + span.ids.length)
      if (span.logprobs) logprobs.set(span.logprobs, start)
    })
    return { promptIds: this.#prompt, responseIds, mask, logprobs, versions, media: this.#media }
  }

  #eachSpan(visit: (span: Generation & { readonly sampled: boolean }, start: number) => void): void {
    let start = 0
    for (const span of this.#spans) {
      visit(span, start)
      start += span.ids.length
    }
  }
}
