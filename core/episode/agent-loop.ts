/** The one agent loop: a turn, its calls in parallel, their observations, until an answer or a limit. */
import * as Effect from "effect/Effect"
import type { Lease } from "../environment/lease.ts"
import type { Fault } from "../errors.ts"
import { withImageFiles } from "../task/prompt-images.ts"
import { converse } from "./conversation.ts"
import type { ChatEngine, Sampling, TokenEngine } from "./engine.ts"
import type { Stop } from "./episode.ts"
import type { Sequence } from "./ledger.ts"
import type { Message, Observation } from "./messages.ts"
import { makeObserver } from "./observations.ts"
import { answerCall } from "./tool-calls.ts"

/** Filled in as the episode goes, so that a fault or a cancellation still shows how far it got. */
export class Transcript {
  readonly messages: Array<Message> = []
  sequences: () => Array<Sequence> = () => []
  /** Only ever text that the policy sampled. */
  answer = ""
  toolErrors = 0
}

export interface Player {
  readonly engine: TokenEngine | ChatEngine
  readonly sampling: Sampling
  readonly seed: number
  /** The most after the prompt, if that is fewer than the task allows. */
  readonly tokens?: number
}

/** Sees each of the episode's waits. */
export interface Meter {
  atEngine<A, E>(turn: Effect.Effect<A, E>): Effect.Effect<A, E>
  /** `tool` is the first of the turn's calls that exists. */
  atTools<A, E>(tool: string, calls: Effect.Effect<A, E>): Effect.Effect<A, E>
  onTokens(count: number): void
}

export const play = Effect.fnUntraced(function* (
  lease: Lease,
  { engine, sampling, seed, tokens: most = Number.POSITIVE_INFINITY }: Player,
  transcript: Transcript,
  meter: Meter,
): Effect.fn.Return<Stop, Fault> {
  const { limits } = lease.spec
  const instruction = yield* withImageFiles(lease.spec.instruction, lease.task.origin)
  const tools = [...lease.tools.values()]
  transcript.messages.push(...instruction)
  const conversation = yield* converse(engine, {
    instruction,
    tools,
    sampling,
    seed,
    tokens: Math.min(limits.tokens, most),
  })
  transcript.sequences = conversation.sequences
  const observe = makeObserver(limits, lease.task.redact, engine.kind === "chat" ? {} : engine.format.vision)
  const advice = engine.kind === "chat" ? undefined : engine.format.advice

  // Only the agent's calls use its time: a busy engine is not its doing.
  let secondsLeft = limits.seconds
  let observations: Array<Observation> = []
  for (let turns = 0; turns < limits.turns; turns++) {
    const turn = yield* meter.atEngine(conversation.next(observations))
    if (turn === null) return "token_limit"
    meter.onTokens(turn.tokens)
    const { content, tool_calls: calls = [] } = turn.reply
    transcript.messages.push(turn.reply)
    transcript.answer = content.trim()
    if (turn.cutShort) return "token_limit"
    if (calls.length === 0) return "answered"

    const tool = calls.map((call) => call.function.name).find((name) => lease.tools.has(name)) ?? "unknown"
    const seconds = Math.min(limits.toolSeconds, secondsLeft)
    const answering = Effect.forEach(
      calls,
      (call, position) =>
        Effect.map(answerCall(lease, call, position, seconds, advice), (result) => ({ ...result, call })),
      { concurrency: "unbounded" },
    )
    const results = yield* meter.atTools(tool, answering)
    observations = yield* Effect.forEach(results, (result) =>
      Effect.map(observe(result), (content): Observation => ({ role: "tool", tool_call_id: result.call.id, content })),
    )
    transcript.messages.push(...observations)
    transcript.toolErrors += results.filter(({ isError }) => isError).length

    if (results.some(({ end }) => end)) return "tool_ended"
    // A timer may fire a moment before the clock says that its time is up.
    secondsLeft -= Math.max(...results.map(({ seconds }) => seconds))
    if (secondsLeft < 0.005) return "time_limit"
  }
  return "turn_limit"
})
