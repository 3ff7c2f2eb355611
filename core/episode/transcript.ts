/** What was said and done in one attempt. */
import type { Conversation } from "./conversation.ts"
import type { CallRecord, StepReward } from "./episode.ts"
import { type Content, type Message, type Observation, type ToolCall, textOf } from "./messages.ts"
import type { Answered } from "./tool-calls.ts"
import type { Toolset } from "./toolset.ts"

/** A call's answer, with its `content` free of secrets and within the task's limits. */
export interface Result extends Omit<Answered, "text"> {
  readonly call: ToolCall
  readonly content: Content
}

/** Trainers hold rewards as 32-bit floats. */
const isReward = (value: unknown) => typeof value === "number" && Number.isFinite(Math.fround(value))

export interface Turn {
  /** What the policy wrote, apart from its tool calls and what the format takes for reasoning. */
  readonly text: string
  readonly reasoning?: string | undefined
  /** Whether the prompt opened a thought that `text` goes on with. */
  readonly inThought?: boolean
  /** Those of its calls or actions that were answered. `tool` is empty for one that could not be read. */
  results: Array<{
    readonly tool: string
    readonly text: string
    readonly isError: boolean
    /** Whether it is an action that only gave the final answer. */
    readonly handsIn?: boolean
  }>
}

/** Filled in as the episode goes, so that a fault or a cancellation still shows how far it got. */
export class Transcript {
  readonly messages: Array<Message> = []
  conversation: Conversation | undefined
  /** Only ever text that the policy sampled. */
  answer = ""
  readonly turns: Array<Turn> = []
  readonly calls: Array<CallRecord> = []
  readonly stepRewards: Array<StepReward> = []
  toolset: (() => Toolset) | undefined

  /** Those of the last turn, and how the policy was `shown` each. Gives the name of a tool whose reward is no number. */
  addResults(results: ReadonlyArray<Result>, shown: ReadonlyArray<Observation>): string | undefined {
    const [turn, last] = [this.turns.length, this.turns.at(-1)]
    this.messages.push(...shown)
    if (last) last.results = results.map(asRead)
    for (const [at, { call, content, isError = false, handsIn, reward = null, seconds }] of results.entries()) {
      const [tool, text] = [call.function.name, textOf(content)]
      const record = { turn, seconds: Number(seconds.toFixed(4)), tool, isError }
      const isCut = text !== textOf(shown[at]?.content ?? "")
      this.calls.push(
        handsIn || isCut ? { ...record, ...(handsIn && { handsIn }), ...(isCut && { uncut: text }) } : record,
      )
      if (reward === null) continue
      if (!isReward(reward)) return tool
      this.stepRewards.push({ turn, tool, reward })
    }
    return undefined
  }
}

function asRead({ call, content, isError = false, handsIn }: Result): Turn["results"][number] {
  const result = { tool: call.function.name, isError, text: textOf(content) }
  return handsIn ? { ...result, handsIn } : result
}
