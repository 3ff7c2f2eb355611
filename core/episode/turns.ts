/** The policy's turns as evaluators read them. A live episode and a stored one both come through here. */
import type { Actions } from "../task/actions.ts"
import type { Reply } from "./messages.ts"
import type { Turn } from "./transcript.ts"

const isInline = ({ observations = "inline" }: Actions) => observations === "inline"

/** `number` counts from 1. Its results are yet to be added. */
export function turnOf(reply: Reply, number: number, actions: Actions | undefined, opensThinking = false): Turn {
  const inThought = actions && opensThinking && (number === 1 || !isInline(actions))
  return { text: reply.content, reasoning: reply.reasoning_content, ...(inThought && { inThought }), results: [] }
}

/** It holds nothing of any observation. */
export function answerIn(turns: ReadonlyArray<Turn>, actions: Actions | undefined): string {
  const said = turns.map(({ text }) => text)
  const last = said.at(-1) ?? ""
  if (!actions) return last.trim()
  if (actions.answer === "all") return said.join("\n").trim()
  // A thought that never ends holds no answer, or thinking up to the limit would pay.
  const since = isInline(actions) && actions.separator === undefined ? said : [last]
  if (turns[0]?.inThought && !since.some((text) => text.includes("</think>"))) return ""
  return last.split("</think>").at(-1)?.split("<think>")[0]?.trim() ?? ""
}
