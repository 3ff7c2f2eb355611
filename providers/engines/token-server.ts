/** What vLLM, SGLang and llama.cpp have in common: a server that takes token ids and gives token ids. */
import * as Effect from "effect/Effect"
import type { EngineLoad, Sampling, TurnRequest } from "../../core/episode/engine.ts"
import type { Fault } from "../../core/errors.ts"
import type { Api, ApiError } from "./api.ts"

/** One reply. A turn that the server aborts takes several. */
export interface Piece {
  readonly ids: ReadonlyArray<number>
  /** One an id, as the server reports them, and NaN where it does not. */
  readonly logprobs: ReadonlyArray<number>
  /** What the server calls the weights that sampled each id. */
  readonly labels?: ReadonlyArray<string | undefined> | undefined
  readonly finish: "stop" | "length" | "abort"
  /** The prompt as the model saw it, or only its length. */
  readonly prompt?: ReadonlyArray<number> | number | null | undefined
}

export const NOTHING_YET: Piece = { ids: [], logprobs: [], finish: "abort" }

export interface TokenServer {
  readonly api: Api
  /** Its model's name or path, and that of its tokenizer. */
  readonly model: string
  readonly tokenizer: string
  readonly contextLength: number
  /** What it calls the weights that it has now. */
  readonly label?: string | null | undefined
  /** Whether the log-probabilities that it reports are those of the distribution that it samples from. */
  isExact(sampling: Sampling): boolean
  /** Interrupting it ends the request at the server. */
  sample(request: TurnRequest, adapter?: string): Effect.Effect<Piece, ApiError | Fault>
  decode(ids: ReadonlyArray<number>): Effect.Effect<string | undefined>
  readonly load: Effect.Effect<EngineLoad | undefined>
}

/** How the weights and adapters that Tiltyard publishes are named. */
export const PUBLISHED = "tiltyard-"

interface Span {
  readonly version: string
  readonly start: number
  readonly end: number
}

export const labelsOf = (ids: ReadonlyArray<number>, spans: ReadonlyArray<Span>): Piece["labels"] =>
  spans.length === 0
    ? undefined
    : ids.map((_, index) => spans.find(({ start, end }) => start <= index && index < end)?.version)

/** A request's body that lasts only while it is written, and not while the engine works: its plain ids are twice the size. */
export const whenSent = (body: () => object) => ({ toJSON: body })

/** Each is summed over its labels, since a server has a series for each of its engines. */
export const loadInMetrics = (api: Api, names: Readonly<Record<keyof EngineLoad, string>>) =>
  Effect.map(api.metrics, (metrics): EngineLoad | undefined => {
    const [running, waiting] = [names.running, names.waiting].map((name) => {
      const series = [...metrics.matchAll(new RegExp(`^${name}(?:\\{.*\\})? (\\S+)`, "gm"))]
      return series.length > 0 ? series.reduce((sum, [, value]) => sum + Number(value), 0) : undefined
    })
    return running === undefined || waiting === undefined ? undefined : { running, waiting }
  })
