/** The one agent loop: a turn, its calls in parallel, their observations, until an answer or a limit. */

import * as Effect from "effect/Effect"
import type { Lease } from "../environment/lease.ts"
import { environmentFault, type Fault } from "../errors.ts"
import { ownCopy } from "../task/own-copy.ts"
import { withImageFiles } from "../task/prompt-images.ts"
import { makeActing } from "./actions/acting.ts"
import { converse } from "./conversation.ts"
import type { ChatEngine, Sampling, TokenEngine } from "./engine.ts"
import type { Stop } from "./episode.ts"
import type { Observation, ToolCall } from "./messages.ts"
import { Observer } from "./observations.ts"
import { answerCall } from "./tool-calls.ts"
import { toolsetOf } from "./toolset.ts"
import type { Result, Transcript } from "./transcript.ts"
import { answerIn, turnOf } from "./turns.ts"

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

const answerAll = (lease: Lease, calls: ReadonlyArray<ToolCall>, seconds: number, advice: string | undefined) =>
  Effect.forEach(
    calls,
    (call, position) =>
      Effect.map(answerCall(lease, call, position, seconds, advice), (answer) => ({ ...answer, call })),
    { concurrency: calls.length },
  )

export const play = Effect.fnUntraced(function* (
  lease: Lease,
  { engine, sampling, seed, tokens: most = Number.POSITIVE_INFINITY }: Player,
  transcript: Transcript,
  meter: Meter,
): Effect.fn.Return<Stop, Fault> {
  const { limits, actions } = lease.spec
  const instruction = yield* withImageFiles(lease.spec.instruction, lease.task.origin)
  const tools = [...lease.tools.values()]
  transcript.messages.push(...ownCopy(instruction))
  transcript.toolset = () => toolsetOf(tools, actions, lease.task.redact)
  const conversation = yield* converse(engine, {
    instruction,
    tools,
    actions,
    sampling,
    seed,
    tokens: Math.min(limits.tokens, most),
    cut: limits.cutPrompt,
  })
  transcript.conversation = conversation
  const sight = engine.kind === "chat" ? {} : engine.format.vision
  const observer = new Observer(limits, lease.task.redact, sight)
  const format = engine.kind === "chat" ? undefined : engine.format
  const acting = actions && (yield* makeActing(lease, actions, instruction, sight))

  // Only the agent's calls use its time: a busy engine is not its doing.
  let secondsLeft = limits.seconds
  for (let turns = 1; turns <= limits.turns; turns++) {
    const turnsLeft = limits.turns - turns
    const turn = yield* meter.atEngine(conversation.next(acting?.stopsAt(turnsLeft)))
    if (turn === null) return "token_limit"
    meter.onTokens(turn.tokens)
    const { reply, action } = turn
    const { tool_calls: calls = [] } = reply
    transcript.turns.push(turnOf(reply, turns, actions, format?.opensThinking))
    transcript.messages.push(reply)
    transcript.answer = answerIn(transcript.turns, actions)
    if (turn.cutShort) return "token_limit"

    const seconds = Math.min(limits.toolSeconds, secondsLeft)
    let results: ReadonlyArray<Result>
    if (acting && action !== undefined) {
      if (!acting.runsAt(turnsLeft)) return "turn_limit"
      const { tool, run } = yield* acting.take(action, turnsLeft, seconds)
      const call: ToolCall = { id: `call_${turns}_0`, type: "function", function: { name: tool, arguments: "{}" } }
      transcript.messages.splice(-1, 1, { ...reply, tool_calls: [call] })
      results = [{ ...(yield* meter.atTools(tool || "unknown", run)), call }]
    } else if (calls.length > 0) {
      const tool = calls.map((call) => call.function.name).find((name) => lease.tools.has(name)) ?? "unknown"
      const answers = yield* meter.atTools(tool, answerAll(lease, calls, seconds, format?.advice))
      results = yield* Effect.forEach(answers, (answer) =>
        Effect.map(observer.observe(answer), (content) => ({ ...answer, content })),
      )
    } else return "answered"

    const observations = results.map(
      ({ call, content }): Observation => ({ role: "tool", tool_call_id: call.id, content }),
    )
    const shown = yield* conversation.show(observations)
    const broken = transcript.addResults(results, shown)
    if (broken !== undefined)
      return yield* environmentFault(`The tool "${broken}" gave a reward that is no finite number.`)

    if (results.some(({ end }) => end)) return "tool_ended"
    // A timer may fire a moment before the clock says that its time is up.
    secondsLeft -= Math.max(...results.map(({ seconds }) => seconds))
    if (secondsLeft < 0.005) return "time_limit"
  }
  return "turn_limit"
})
