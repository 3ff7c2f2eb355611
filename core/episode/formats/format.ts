/** How one family of models writes tool calls and reads results. It is the only place where text becomes ids. */
import type { PromptMessage, ToolCall, ToolSchema } from "../messages.ts"

export interface Parsed {
  readonly content: string
  readonly reasoning?: string
  readonly calls: ReadonlyArray<ToolCall["function"]>
}

export interface Format {
  readonly stopIds: ReadonlyArray<number>
  /** Ends where the policy starts to write. */
  prompt(messages: ReadonlyArray<PromptMessage>, tools: ReadonlyArray<ToolSchema>): Int32Array
  /** Reads one sampled turn. It never fails: what cannot be read is a malformed call. */
  parse(ids: Int32Array, tools?: ReadonlyArray<ToolSchema>): Parsed
  /** All that stands between a turn that ended on `stopId` and the next, with one result a call. */
  observation(results: ReadonlyArray<string>, stopId: number, calls?: Parsed["calls"]): Int32Array
  /** The ids of a turn that says this, as a warm start teaches it. */
  write(turn: Parsed): Int32Array
}
