/** A conversation, in the shape of OpenAI's chat API. */

export type Part =
  | { readonly type: "text"; readonly text: string }
  | { readonly type: "image_url"; readonly image_url: { readonly url: string } }

export type Content = string | ReadonlyArray<Part>

export interface ToolCall {
  readonly id: string
  readonly type: "function"
  /** A call that could not be read has an empty name, and all its text as arguments. */
  readonly function: { readonly name: string; readonly arguments: string }
}

export interface PromptMessage {
  readonly role: "system" | "user" | "assistant"
  readonly content: Content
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
  /** Text, unless it shows an image. */
  readonly content: Content
}

export type Message = PromptMessage | Reply | Observation

export interface ToolSchema {
  readonly name: string
  readonly description: string
  readonly parameters: Readonly<Record<string, unknown>>
  /** Its server, and its name there. A function has none. */
  readonly home?: { readonly server: string; readonly name: string }
}

export type ImagePart = Extract<Part, { type: "image_url" }>

export const callsIn = (message: Message): ReadonlyArray<ToolCall> =>
  ("tool_calls" in message && message.tool_calls) || []

export const imagesIn = (content: Content): Array<string> =>
  typeof content === "string" ? [] : content.flatMap((part) => (part.type === "text" ? [] : [part.image_url.url]))

const notShown = ({ image_url }: ImagePart) => `[${/^data:([^;,]+)/.exec(image_url.url)?.[1] ?? "image"}, not shown]`

export const textOf = (content: Content, forImage: (part: ImagePart) => string = notShown): string =>
  typeof content === "string"
    ? content
    : content.map((part) => (part.type === "text" ? part.text : forImage(part))).join("")

export const asFunctionTool = ({ name, description, parameters }: ToolSchema) => ({
  type: "function",
  function: { name, description, parameters },
})
