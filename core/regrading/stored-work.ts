/** Rebuilds from a stored episode just what its evaluators were given. */

import type { Scoring } from "../episode/episode.ts"
import { type Content, imagesIn, type Message, type Reply, textOf } from "../episode/messages.ts"
import type { Turn } from "../episode/transcript.ts"
import { answerIn, turnOf } from "../episode/turns.ts"
import type { StoredEpisode } from "../run/stored-episode.ts"
import type { Actions } from "../task/actions.ts"
import type { Work } from "../task/evaluators/evaluator.ts"

type Result = Turn["results"][number]

/** An episode with no `trace` does not say whether a call failed, or its tool only wrote that. */
const untraced = (tool: string, text: string, onUnknown: () => void): Result => ({
  tool,
  text,
  get isError() {
    if (!text.startsWith("Error: ")) return false
    onUnknown()
    return true
  },
})

/** `onUnknown` hears of each read of something that the episode's run did not store. */
export function workOf(
  { messages, trace, stepRewards = [] }: StoredEpisode,
  { prompt, stop, inThought }: Scoring,
  actions: Actions | undefined,
  onUnknown: () => void,
): Omit<Work, "lease"> {
  const turns: Array<Turn> = []
  const calls = trace?.calls.values()
  let asked: Reply["tool_calls"] = []
  for (const message of messages.slice(prompt)) {
    if (message.role !== "tool") {
      const reply: Reply = { ...message, role: "assistant", content: textOf(message.content) }
      turns.push(turnOf(reply, turns.length + 1, actions, inThought))
      asked = reply.tool_calls
      continue
    }
    const results = turns.at(-1)?.results ?? []
    const shown = textOf(message.content)
    const call = calls?.next().value
    if (call) {
      const { tool, isError, handsIn, uncut: text = shown } = call
      results.push({ tool, text, isError, ...(handsIn && { handsIn }) })
    } else results.push(untraced(asked?.[results.length]?.function.name ?? "", shown, onUnknown))
  }
  return { messages, turns, answer: answerIn(turns, actions), stop, stepRewards }
}

/** How a task's `spec` fills in the work folder before there is one. */
const WORKDIR = "/{{workdir}}"

function isLike(content: Content, stored: Content): boolean {
  const [text = "", other = ""] = [content, stored].map((each) => textOf(each, () => ""))
  // A real work folder has another name each time.
  const workdir = other.slice(text.indexOf(WORKDIR)).match(/^\/[\w./-]*/)?.[0] ?? ""
  const beginnings = text.includes(WORKDIR) ? Array.from(workdir, (_, at) => workdir.slice(0, at + 1)) : [WORKDIR]
  const isSameText = beginnings.some((folder) => text.replaceAll(WORKDIR, folder) === other)
  return isSameText && imagesIn(content).join() === imagesIn(stored).join()
}

/** Whether these messages are those of an episode that was given this instruction. */
export const beginsWith = (messages: ReadonlyArray<Message>, instruction: ReadonlyArray<Message>): boolean =>
  instruction.every(({ role, content }, at) => messages[at]?.role === role && isLike(content, messages[at].content)) &&
  (messages[instruction.length]?.role ?? "assistant") === "assistant"
