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

/** Several times faster than spreading it. */
export function plainArray(values: Int32Array | Uint8Array): Array<number> {
  const plain = new Array<number>(values.length)
  for (let at = 0; at < values.length; at++) plain[at] = values[at] ?? 0
  return plain
}

/** For users, who may write an array's buffer out whole, or hand it to a worker. */
export const withOwnIds = (sequence: Sequence): Sequence => ({
  ...sequence,
  promptIds: sequence.promptIds.slice(),
  responseIds: sequence.responseIds.slice(),
})

/** When values outgrow their array, the next has this share more room than they need. */
const SPARE = 1 / 8

const NO_LOGPROBS = new Float32Array()

/** The array itself if it has the room, and else a larger copy. */
function withRoom<Values extends Int32Array | Float32Array>(
  values: Values,
  length: number,
  Kind: new (length: number) => Values,
): Values {
  if (length <= values.length) return values
  const larger = new Kind(Math.ceil(length * (1 + SPARE)))
  larger.set(values)
  return larger
}

/** A turn's place in the response, and the weights that sampled it. */
interface Sampled {
  readonly start: number
  readonly end: number
  readonly versions: Int32Array | number
}

export class Ledger {
  readonly #promptLength: number
  readonly #turns: Array<Sampled> = []
  #ids: Int32Array
  #length: number
  /** Those of the sampled ids alone. */
  #logprobs: Float32Array = NO_LOGPROBS
  #sampled = 0
  #media: ReadonlyArray<Media>

  /** The prompt is never written to, so a group's episodes may share it. Each has a copy from its first turn on. */
  constructor(prompt: Int32Array, media: ReadonlyArray<Media> = []) {
    this.#ids = prompt
    this.#promptLength = prompt.length
    this.#length = prompt.length
    this.#media = media
  }

  get media(): ReadonlyArray<Media> {
    return this.#media
  }

  get responseLength(): number {
    return this.#length - this.#promptLength
  }

  get length(): number {
    return this.#length
  }

  addSampled({ ids, logprobs, version, versions }: Generation): void {
    const start = this.responseLength
    this.#turns.push({ start, end: start + ids.length, versions: versions ?? version ?? NO_VERSION })
    this.#append(ids)
    this.#logprobs = withRoom(this.#logprobs, this.#sampled + ids.length, Float32Array)
    if (logprobs) this.#logprobs.set(logprobs, this.#sampled)
    else this.#logprobs.fill(Number.NaN, this.#sampled)
    this.#sampled += ids.length
  }

  /** These spans are counted from the first of `ids`. */
  addObserved(ids: Int32Array, media: ReadonlyArray<Media> = []): void {
    if (media.length > 0)
      this.#media = [...this.#media, ...media.map((each) => ({ ...each, start: this.length + each.start }))]
    this.#append(ids)
  }

  /** All the ids so far: the next request's prompt. It is a view, which later ids leave as it is. */
  ids(): Int32Array {
    return this.#ids.subarray(0, this.#length)
  }

  /** Its ids are views, since thousands of episodes may end at once. */
  sequence(): Sequence {
    const mask = new Uint8Array(this.responseLength)
    const logprobs = new Float32Array(this.responseLength).fill(Number.NaN)
    const versions = new Int32Array(this.responseLength).fill(NO_VERSION)
    let sampled = 0
    for (const { start, end, versions: given } of this.#turns) {
      mask.fill(1, start, end)
      if (typeof given === "number") versions.fill(given, start, end)
      else versions.set(given, start)
      logprobs.set(this.#logprobs.subarray(sampled, sampled + end - start), start)
      sampled += end - start
    }
    const promptIds = this.#ids.subarray(0, this.#promptLength)
    const responseIds = this.#ids.subarray(this.#promptLength, this.#length)
    return { promptIds, responseIds, mask, logprobs, versions, media: this.#media }
  }

  #append(ids: Int32Array): void {
    this.#ids = withRoom(this.#ids, this.#length + ids.length, Int32Array)
    this.#ids.set(ids, this.#length)
    this.#length += ids.length
  }
}
