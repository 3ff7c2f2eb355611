/** One episode's side of an engine: it asks for turns within a budget of tokens, and keeps what they cost. */
import * as Effect from "effect/Effect"
import { describe, engineFault, type Fault } from "../errors.ts"
import { deriveSeed } from "../random.ts"
import type { Actions } from "../task/actions.ts"
import { ownCopy } from "../task/own-copy.ts"
import { endOfStop, firstOf } from "./actions/stops.ts"
import { cutText } from "./actions/truncation.ts"
import type { ChatEngine, Generation, Sampling, TokenEngine, TurnRequest } from "./engine.ts"
import { Ledger, type Sequence } from "./ledger.ts"
import type { Message, Observation, PromptMessage, Reply, ToolCall, ToolSchema } from "./messages.ts"
import { cutPrompt, type PromptCut } from "./prompt-cut.ts"
import { inActions, inCalls, type Speech } from "./speech.ts"
import type { Placed } from "./vision/vision.ts"

export interface Opening {
  readonly instruction: ReadonlyArray<PromptMessage>
  readonly tools: ReadonlyArray<ToolSchema>
  /** With these, the policy is shown no `tools`. */
  readonly actions?: Actions | undefined
  readonly sampling: Sampling
  readonly seed: number
  /** The most tokens after the prompt, observations included. */
  readonly tokens: number
  readonly cut?: PromptCut | undefined
}

export interface Turn {
  readonly reply: Reply
  /** Its text up to the end of the stop string that ended it, if one did. */
  readonly action?: string | undefined
  readonly cutShort: boolean
  /** How many were sampled. */
  readonly tokens: number
}

export interface Conversation {
  /** Gives `null` when no room is left for a turn. */
  next(stops?: ReadonlyArray<string>): Effect.Effect<Turn | null, Fault>
  /** Takes what the last turn's calls returned, and gives it as the policy will see it before its next. */
  show(observations: ReadonlyArray<Observation>): Effect.Effect<ReadonlyArray<Observation>, Fault>
  sequences(): Array<Sequence>
}

export const converse = (engine: TokenEngine | ChatEngine, opening: Opening): Effect.Effect<Conversation, Fault> =>
  engine.kind === "tokens"
    ? encoding(() => new InTokens(engine, opening))
    : Effect.sync(() => inMessages(engine, opening))

const NOTHING: Placed = { ids: new Int32Array(), media: [] }
const nothing = () => NOTHING

const encoding = <A>(encode: () => A) =>
  Effect.try({ try: encode, catch: (error) => engineFault(`The conversation cannot be encoded: ${describe(error)}`) })

class InTokens implements Conversation {
  readonly #engine: TokenEngine
  readonly #opening: Opening
  readonly #speech: Speech
  readonly #ledger: Ledger
  readonly #stopIds: ReadonlyArray<number>
  #turn = 0
  /** The last turn's observations, which enter the ledger only if another turn follows. */
  #coming = nothing

  constructor(engine: TokenEngine, opening: Opening) {
    const [{ format }, { actions, tools }] = [engine, opening]
    this.#engine = engine
    this.#opening = opening
    this.#speech = actions ? inActions(format, actions) : inCalls(format, tools)
    const prompt = cutPrompt(this.#speech.prompt(opening.instruction), opening.cut)
    this.#ledger = new Ledger(prompt.ids, prompt.media)
    // A policy that samples an image's token ends its episode there, so no prompt ever holds one without its image.
    this.#stopIds = format.vision ? [...format.stopIds, ...format.vision.reserved] : format.stopIds
  }

  next(strings: ReadonlyArray<string> = []): Effect.Effect<Turn | null, Fault> {
    return Effect.flatMap(encoding(this.#coming), (observed) => {
      const request = this.#requestAfter(observed, strings)
      if (!request) return Effect.succeed(null)
      return Effect.flatMap(this.#engine.generate(request), (sampled) => {
        const flaw = sampled && flawIn(sampled, request)
        return flaw
          ? engineFault(`The engine returned ${flaw}.`)
          : Effect.succeed(sampled && this.#take(sampled, strings))
      })
    })
  }

  show(observations: ReadonlyArray<Observation>): Effect.Effect<ReadonlyArray<Observation>, Fault> {
    return encoding(() => {
      const { shown, placed } = this.#speech.observe(observations.map(({ content }) => content))
      this.#coming = placed
      return observations.map((each, at) => ({ ...each, content: shown[at] ?? "" }))
    })
  }

  sequences(): Array<Sequence> {
    return [this.#ledger.sequence()]
  }

  #requestAfter(observed: Placed, strings: ReadonlyArray<string>): TurnRequest | undefined {
    const [ledger, { sampling, tokens, seed }] = [this.#ledger, this.#opening]
    const room = Math.min(tokens - ledger.responseLength, this.#engine.contextLength - 1 - ledger.length)
    const maxTokens = Math.min(sampling.maxTokens, room - observed.ids.length)
    if (maxTokens < 1) return undefined
    ledger.addObserved(observed.ids, observed.media)
    this.#coming = nothing
    const within = (ids: Int32Array) => this.#speech.stopAt(ids, strings) !== undefined
    return {
      ...sampling,
      maxTokens,
      seed: deriveSeed(seed, ++this.#turn),
      stopIds: this.#stopIds,
      prompt: this.#engine.borrowsPrompt ? ledger.ids() : ledger.ids().slice(),
      media: ledger.media,
      ...(strings.length > 0 && { stops: { strings, within } }),
    }
  }

  #take(sampled: Generation, strings: ReadonlyArray<string>): Turn {
    const end = this.#speech.stopAt(sampled.ids, strings)
    const generation = end === undefined ? sampled : firstOf(sampled, end)
    this.#ledger.addSampled(generation)

    const { content, reasoning, calls, action } = this.#speech.read(generation.ids, strings)
    const toolCalls = calls.map(
      (call, at): ToolCall => ({ id: `call_${this.#turn}_${at}`, type: "function", function: call }),
    )
    const reply: Reply = {
      role: "assistant",
      content,
      ...(reasoning ? { reasoning_content: reasoning } : {}),
      ...(calls.length > 0 ? { tool_calls: toolCalls } : {}),
    }
    const cutShort = action === undefined && !this.#engine.format.stopIds.includes(generation.ids.at(-1) ?? -1)
    return { reply, action, cutShort, tokens: generation.ids.length }
  }
}

function flawIn({ ids, logprobs, versions }: Generation, { maxTokens, stopIds }: TurnRequest): string | undefined {
  if (ids.length === 0 || ids.length > maxTokens) return `${ids.length} tokens, when asked for 1 to ${maxTokens}`
  if (logprobs && logprobs.length !== ids.length) return `${logprobs.length} log-probabilities for ${ids.length} tokens`
  if (versions && versions.length !== ids.length) return `${versions.length} versions for ${ids.length} tokens`
  if (logprobs?.some((value) => Math.abs(value) === Infinity)) return "a log-probability that is infinite"
  if (ids.subarray(0, -1).some((id) => stopIds.includes(id))) return "tokens after a stop token"
  return undefined
}

/** A chat API drops a stop string without saying which it met, so it is sent none, and its turn is cut here. */
function inMessages(engine: ChatEngine, opening: Opening): Conversation {
  const { actions } = opening
  const tools = actions ? [] : ownCopy(opening.tools)
  const messages: Array<Message> = [...ownCopy(opening.instruction)]
  let promptTokens: number | undefined
  let used = 0

  const show: Conversation["show"] = (observations) =>
    Effect.sync(() => {
      const shown = observations.map((each) => (actions ? { ...each, content: cutText(each.content, actions) } : each))
      // It can go on with no turn of its own, and some refuse an empty message.
      const role = actions?.observations === "system" ? "system" : "user"
      for (const each of shown) messages.push(actions ? { role, content: each.content || "(nothing)" } : each)
      return shown
    })

  const next = Effect.fnUntraced(function* (stops: ReadonlyArray<string> = []) {
    const maxTokens = Math.min(opening.sampling.maxTokens, opening.tokens - used)
    if (maxTokens < 1) return null
    const seed = deriveSeed(opening.seed, messages.length)
    const completion = yield* engine.complete({ ...opening.sampling, maxTokens, seed, messages: [...messages], tools })
    if (completion === null) return null
    const turn = actions ? cutAt(stops, completion) : completion
    promptTokens ??= completion.promptTokens
    used = completion.promptTokens - promptTokens + turn.tokens
    messages.push(turn.reply)
    return turn
  })
  return { next, show, sequences: () => [] }
}

function cutAt(stops: ReadonlyArray<string>, { reply: { tool_calls: _, ...reply }, cutShort, tokens }: Turn): Turn {
  const end = endOfStop(reply.content, stops)
  if (end === undefined) return { reply, cutShort, tokens }
  const action = reply.content.slice(0, end)
  const dropped = (reply.content.length - end) / (reply.content.length + (reply.reasoning_content?.length ?? 0))
  return { reply: { ...reply, content: action }, action, cutShort: false, tokens: Math.ceil(tokens * (1 - dropped)) }
}
