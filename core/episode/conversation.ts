/** One episode's side of an engine: it asks for turns within a budget of tokens, and keeps what they cost. */
import * as Effect from "effect/Effect"
import { describe, engineFault, type Fault } from "../errors.ts"
import { deriveSeed } from "../random.ts"
import type { ChatEngine, Generation, Sampling, TokenEngine } from "./engine.ts"
import type { Parsed } from "./formats/format.ts"
import { Ledger, type Sequence } from "./ledger.ts"
import { encodeWithImages, promptWithImages } from "./marking.ts"
import type { Message, Observation, PromptMessage, Reply, ToolSchema } from "./messages.ts"
import type { Placed } from "./vision/vision.ts"

export interface Opening {
  readonly instruction: ReadonlyArray<PromptMessage>
  readonly tools: ReadonlyArray<ToolSchema>
  readonly sampling: Sampling
  readonly seed: number
  /** The most tokens after the prompt, observations included. */
  readonly tokens: number
}

export interface Turn {
  readonly reply: Reply
  readonly cutShort: boolean
  /** How many were sampled. */
  readonly tokens: number
}

export interface Conversation {
  /** Shows the policy what its last calls returned. Gives `null` when no room is left for a turn. */
  next(observations: ReadonlyArray<Observation>): Effect.Effect<Turn | null, Fault>
  sequences(): Array<Sequence>
}

export const converse = (engine: TokenEngine | ChatEngine, opening: Opening): Effect.Effect<Conversation, Fault> =>
  engine.kind === "tokens" ? inTokens(engine, opening) : Effect.sync(() => inMessages(engine, opening))

const encoding = (encode: () => Placed) =>
  Effect.try({ try: encode, catch: (error) => engineFault(`The conversation cannot be encoded: ${describe(error)}`) })

const inTokens = Effect.fnUntraced(function* (engine: TokenEngine, opening: Opening) {
  const { format } = engine
  // A policy that samples an image's token ends its episode there, so no prompt ever holds one without its image.
  const stopIds = [...format.stopIds, ...(format.vision?.reserved ?? [])]
  const prompt = yield* encoding(() => promptWithImages(format, opening.instruction, opening.tools))
  const ledger = new Ledger(prompt.ids, prompt.media)
  let turn = 0
  let lastId = -1
  let lastCalls: Parsed["calls"] = []

  const next = Effect.fnUntraced(function* (observations: ReadonlyArray<Observation>) {
    const results = observations.map(({ content }) => content)
    const encode = (texts: Array<string>) =>
      texts.length > 0 ? format.observation(texts, lastId, lastCalls) : new Int32Array()
    const observed = yield* encoding(() => encodeWithImages(format, results, encode))
    const room = Math.min(opening.tokens - ledger.responseLength, engine.contextLength - 1 - ledger.length)
    const maxTokens = Math.min(opening.sampling.maxTokens, room - observed.ids.length)
    if (maxTokens < 1) return null
    ledger.addObserved(observed.ids, observed.media)

    const seed = deriveSeed(opening.seed, ++turn)
    const request = { ...opening.sampling, maxTokens, seed, stopIds, prompt: ledger.ids(), media: ledger.media }
    const generation = yield* engine.generate(request)
    if (generation === null) return null
    const flaw = flawIn(generation, maxTokens, stopIds)
    if (flaw) return yield* engineFault(`The engine returned ${flaw}.`)
    ledger.addSampled(generation)

    lastId = generation.ids.at(-1) ?? -1
    const { content, reasoning, calls } = format.parse(generation.ids, opening.tools)
    lastCalls = calls
    const toolCalls = calls.map((call, at) => ({ id: `call_${turn}_${at}`, type: "function" as const, function: call }))
    const reply: Reply = {
      role: "assistant",
      content,
      ...(reasoning ? { reasoning_content: reasoning } : {}),
      ...(calls.length > 0 ? { tool_calls: toolCalls } : {}),
    }
    return { reply, cutShort: !format.stopIds.includes(lastId), tokens: generation.ids.length }
  })
  return { next, sequences: () => [ledger.sequence()] } satisfies Conversation
})

function flawIn(
  { ids, logprobs, versions }: Generation,
  maxTokens: number,
  stopIds: ReadonlyArray<number>,
): string | undefined {
  if (ids.length === 0 || ids.length > maxTokens) return `${ids.length} tokens, when asked for 1 to ${maxTokens}`
  if (logprobs && logprobs.length !== ids.length) return `${logprobs.length} log-probabilities for ${ids.length} tokens`
  if (versions && versions.length !== ids.length) return `${versions.length} versions for ${ids.length} tokens`
  if (logprobs?.some((value) => Math.abs(value) === Infinity)) return "a log-probability that is infinite"
  if (ids.subarray(0, -1).some((id) => stopIds.includes(id))) return "tokens after a stop token"
  return undefined
}

function inMessages(engine: ChatEngine, opening: Opening): Conversation {
  const messages: Array<Message> = [...opening.instruction]
  let promptTokens: number | undefined
  let used = 0

  const next = Effect.fnUntraced(function* (observations: ReadonlyArray<Observation>) {
    const maxTokens = Math.min(opening.sampling.maxTokens, opening.tokens - used)
    if (maxTokens < 1) return null
    messages.push(...observations)
    const seed = deriveSeed(opening.seed, messages.length)
    const request = { ...opening.sampling, maxTokens, seed, messages: [...messages], tools: opening.tools }
    const completion = yield* engine.complete(request)
    if (completion === null) return null
    promptTokens ??= completion.promptTokens
    used = completion.promptTokens - promptTokens + completion.tokens
    messages.push(completion.reply)
    return completion
  })
  return { next, sequences: () => [] }
}
