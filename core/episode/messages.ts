/** A conversation, in the shape of OpenAI's chat API. */

export type Part =
  | { readonly type: "text"; readonly text: string }
  | { readonly type: "image_url"; readonly image_url: { readonly url: string } }

export interface ToolCall {
  readonly id: string
  readonly type: "function"
  /** A call that could not be read has an empty name, and all its text as arguments. */
  readonly function: { readonly name: string; readonly arguments: string }
}

export interface PromptMessage {
  readonly role: "system" | "user" | "assistant"
  readonly content: string | ReadonlyArray<Part>
}

export interface Reply {
  readonly role: "assistant"
  readonly content: string
  readonly reasoning_content?: string
  readonly tool_calls?: ReadonlyArray<ToolCall>
}

export interface Observation {
  readonly role: "tool"
  readonly tool_call_id: string
  readonly content: string
}

export type Message = PromptMessage | Reply | Observation

export interface ToolSchema {
  readonly name: string
  readonly description: string
  readonly parameters: Readonly<Record<string, unknown>>
}

export const asFunctionTool = ({ name, description, parameters }: ToolSchema) => ({
  type: "function",
  function: { name, description, parameters },
})
