/** An episode as transformers' `apply_chat_template` and TRL's `SFTTrainer` take a conversation. */

import * as Predicate from "effect/Predicate"
import type { Wrapping } from "../episode/formats/format.ts"
import { type Content, callsIn, imagesIn, type Message, type Part, type ToolCall, textOf } from "../episode/messages.ts"
import type { Toolset } from "../episode/toolset.ts"
import type { StoredEpisode } from "../run/stored-episode.ts"
import { OBSERVATION } from "../task/actions.ts"
import { type Filters, type Rule, rulesOf } from "./selection.ts"

/** Nothing for a call that could not be read. */
function argumentsOf({ function: { name, arguments: text } }: ToolCall): object | undefined {
  try {
    const value: unknown = JSON.parse(text.trim() || "{}")
    return name && Predicate.isObject(value) ? value : undefined
  } catch {
    return undefined
  }
}

/** Unless they are asked for, held-out episodes and those that a limit cut short are left out too. */
export function rulesForTranscripts(filters: Filters, toolsetOf: (episode: StoredEpisode) => Toolset | undefined) {
  const hasBadCall = (episode: StoredEpisode) =>
    !toolsetOf(episode)?.actions && !episode.messages.flatMap(callsIn).every(argumentsOf)
  return [
    ["with no reward", ({ reward }) => reward === null],
    ...rulesOf({ ...filters, split: filters.split ?? "train" }),
    ["cut short by a limit", ({ stop }) => !filters.stop && stop.endsWith("_limit")],
    ["with no turn of the policy's", ({ messages }) => !["assistant", "tool"].includes(messages.at(-1)?.role ?? "")],
    ["with a call that cannot be read", hasBadCall],
  ] satisfies Array<Rule>
}

/** The role of an action's result. With none, the policy read it within its own turn, which a chat engine cannot do. */
export function roleOfResults({ sequences }: StoredEpisode, { observations = "inline" }: Wrapping) {
  if (sequences.length === 0) return observations === "system" ? "system" : "user"
  return observations === "inline" ? undefined : observations
}

interface Turn {
  readonly role: Message["role"]
  readonly content: Content
}

const partsOf = (content: Content): ReadonlyArray<Part> =>
  typeof content === "string" ? (content ? [{ type: "text", text: content }] : []) : content

function withCalls(messages: ReadonlyArray<Message>): Array<Turn> {
  const names = new Map<string, string>()
  return messages.map((message) => {
    if (message.role === "tool") return { ...message, name: names.get(message.tool_call_id) }
    const calls = callsIn(message)
    for (const call of calls) names.set(call.id, call.function.name)
    const parsed = calls.map((call) => ({ ...call, function: { ...call.function, arguments: argumentsOf(call) } }))
    return { ...message, tool_calls: calls.length > 0 ? parsed : undefined }
  })
}

/** An action is in the policy's own text. The call that is stored beside it only says which tool took it. */
function withActions(messages: ReadonlyArray<Message>, role: Turn["role"] | undefined, separator = OBSERVATION) {
  const [before = "", after = ""] = separator.split(OBSERVATION)
  const turns: Array<Turn> = []
  for (const [at, message] of messages.entries()) {
    const [isResult, last] = [message.role === "tool", turns.at(-1)]
    if (!role && last && (isResult || messages[at - 1]?.role === "tool")) {
      const added = isResult ? [before, message.content, after] : [message.content]
      turns.splice(-1, 1, { ...last, content: [last.content, ...added].flatMap(partsOf) })
    } else {
      const turn = role && isResult ? { role, content: message.content } : { ...message, tool_calls: undefined }
      turns.push(turn)
    }
  }
  return turns
}

/** What the policy never went on from teaches it nothing. */
const upToLastTurn = ({ messages }: StoredEpisode) =>
  messages.slice(0, messages.findLastIndex(({ role }) => role === "assistant") + 1)

export const hasImages = (episode: StoredEpisode): boolean =>
  upToLastTurn(episode).some(({ content }) => imagesIn(content).length > 0)

/**
 * In a file `withImages`, every content is a list of parts. An image is in its part, since TRL fills no placeholder in
 * a tool's message; but only a column called `images` makes it look for any.
 */
export function transcriptOf(episode: StoredEpisode, toolset: Toolset | undefined, withImages: boolean) {
  const { tools = [], actions } = toolset ?? {}
  const kept = upToLastTurn(episode)
  const turns = actions ? withActions(kept, roleOfResults(episode, actions), actions.separator) : withCalls(kept)
  const asPart = (part: Part) => (part.type === "text" ? part : { type: "image", image: part.image_url.url })
  const messages = turns.map((turn) => ({
    ...turn,
    content: withImages ? partsOf(turn.content).map(asPart) : textOf(turn.content),
  }))
  const { id, task, reward } = episode
  return { id, task, reward, messages, tools: tools.length > 0 ? tools : null, ...(withImages && { images: [] }) }
}
