/** How one family of models writes tool calls and reads results. It is the only place where text becomes ids. */
import type { Actions } from "../../task/actions.ts"
import type { PromptMessage, ToolCall, ToolSchema } from "../messages.ts"
import type { Vision } from "../vision/vision.ts"

export interface Parsed {
  readonly content: string
  readonly reasoning?: string
  readonly calls: ReadonlyArray<ToolCall["function"]>
}

export type Wrapping = Pick<Actions, "observations" | "separator">

/** Turns of plain text, with one observation between two of them. */
export interface Plain {
  prompt(messages: ReadonlyArray<PromptMessage>): Int32Array
  decode(ids: Int32Array): string
  /** A tool's text alone. */
  observation(text: string): Int32Array
  /** What stands between a turn that ended on `lastId` and its observation. */
  before(lastId: number): Int32Array
  readonly after: Int32Array
  /** For the task's own text. With `ends`, the token that ends a turn follows it. */
  write(text: string, ends: boolean): Int32Array
}

export interface Format {
  readonly stopIds: ReadonlyArray<number>
  /** What the agent is told to write, after a call that could not be read. */
  readonly advice?: string
  /** Whether a prompt ends inside a `<think>` block. */
  readonly opensThinking?: boolean
  /** Only for a model that takes images. It is added to a format, which knows nothing of them. */
  readonly vision?: Vision
  /** Ends where the policy starts to write. */
  prompt(messages: ReadonlyArray<PromptMessage>, tools: ReadonlyArray<ToolSchema>): Int32Array
  /** For a prompt that its caller has put through the chat template: every control token's spelling is that token. */
  encodePrompt?(text: string): Int32Array
  /** Reads one sampled turn. It never fails: what cannot be read is a malformed call. */
  parse(ids: Int32Array, tools?: ReadonlyArray<ToolSchema>): Parsed
  /** All that stands between a turn that ended on `stopId` and the next, with one result a call. */
  observation(results: ReadonlyArray<string>, stopId: number, calls?: Parsed["calls"]): Int32Array
  /** The ids of a turn that says this, as a warm start teaches it. */
  write(turn: Parsed, tools?: ReadonlyArray<ToolSchema>): Int32Array
  /** For a task with `actions`. Throws if the model's template has no such turn. */
  plain?(wrapping: Wrapping): Plain
}
