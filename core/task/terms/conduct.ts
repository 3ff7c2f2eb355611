/** What the policy did, as terms read it. All of it is from its own turns, and none from the prompt. */

import type { Stop } from "../../episode/episode.ts"
import type { Turn } from "../../episode/transcript.ts"

export type Call = Turn["results"][number]

/** An action that only hands the answer in is no call. */
export const callsIn = (turns: ReadonlyArray<Turn>, tool?: string): Array<Call> =>
  turns.flatMap(({ results }) => results).filter((call) => !call.handsIn && (tool === undefined || call.tool === tool))

export const validCallsIn = (turns: ReadonlyArray<Turn>, tool?: string): Array<Call> =>
  callsIn(turns, tool).filter(({ isError }) => !isError)

export const isUnfinished = (stop: Stop): boolean => stop !== "answered" && stop !== "tool_ended"

export const occurrences = (text: string, part: string): number => text.split(part).length - 1

/** A turn's text with its thought in tags, whether the format took that apart or the prompt opened it. */
export function spelt({ text, reasoning, inThought, results }: Turn): string {
  if (!reasoning) return inThought ? `<think>${text}` : text
  // A format does not say whether the thought ended. It did if anything follows.
  return `<think>${reasoning}${text || results.length > 0 ? "</think>" : ""}${text}`
}

/** Inside `<tag>…</tag>`, if the text opens and closes it once, in that order. */
export function soleTagged(text: string, tag: string): string | undefined {
  const [open, close] = [`<${tag}>`, `</${tag}>`]
  const [start, end] = [text.indexOf(open), text.indexOf(close)]
  const isSole = occurrences(text, open) === 1 && occurrences(text, close) === 1 && start < end
  return isSole ? text.slice(start + open.length, end) : undefined
}
