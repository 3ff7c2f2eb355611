/** Tools called in plain text, as VerlTool's are: which tool takes an action, and what comes back. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Row } from "../task/functions.ts"
import type { ActionSyntax } from "./builtin.ts"

/** What the caller knows and the model cannot set: VerlTool's `extra_fields`, or a row's `extra_info`. */
export type Extra = Readonly<Record<string, unknown>>

export const extraIn = ({ extra_info }: Row): Extra => (Predicate.isObject(extra_info) ? extra_info : {})

/** Stands for an image in an observation's text. */
export const IMAGE = "<image>"

export interface RichObservation {
  /** With one `<image>` for each image, and `<audio>` for a sound. */
  readonly obs: string
  readonly reward?: number
  /** As `data:` URLs. */
  readonly image?: string | ReadonlyArray<string>
  readonly audio?: string
  readonly [key: string]: unknown
}

/** What follows one action, in the tool server's terms. */
export interface Step {
  readonly observation: string | RichObservation
  readonly done: boolean
  readonly valid: boolean
}

export interface Reader {
  /** The tool's type, such as `python_code`. */
  readonly name: string
  readonly syntax: ActionSyntax
}

/** The first, in the order given, whose syntax accepts the action. */
export const readerOf = Effect.fnUntraced(function* <R extends Reader>(readers: ReadonlyArray<R>, action: string) {
  for (const last of [false, true])
    for (const reader of readers)
      if ((reader.syntax.last ?? false) === last && (yield* reader.syntax.accepts(action))) return reader
  return undefined
})

/** What follows an action that no tool takes. */
export function unread(readers: ReadonlyArray<Reader>, done: boolean): Step {
  const lines = readers
    .filter(({ name }) => name !== "finish" && name !== "base")
    .map(({ name, syntax }) => `• ${name}: ${syntax.usage}`)
  const listed = lines.length > 0 ? ["Available tools:", ...lines] : ["No tools available for usage instructions."]
  const observation = { obs: "", invalid_reason: "No valid tool found for action", available_tools: listed.join("\n") }
  return { observation, done, valid: false }
}

/** What follows an action whose tool could not answer it. */
export const toolFailed = (message: string, tool_type: string | null): Step => ({
  observation: { obs: "", error: `Tool processing failed: ${message}`, tool_type },
  done: true,
  valid: false,
})
