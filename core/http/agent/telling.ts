/** What of an episode's messages becomes a choice's text. */

import type { Lease } from "../../environment/lease.ts"
import { actionStops } from "../../episode/actions/acting.ts"
import type { Stop } from "../../episode/episode.ts"
import { type Message, type Reply, textOf } from "../../episode/messages.ts"
import type { Actions } from "../../task/actions.ts"

export interface Telling {
  /** Those of the client's stops that end a turn, and with it the episode. */
  readonly stops: ReadonlyArray<string>
  /** Gives the text that these messages add. The last of them come with the episode's `stop`. */
  add(messages: ReadonlyArray<Message>, stop?: Stop): string
  hasStopped(): boolean
  reasoning(): string | undefined
}

export function tellingFor({ spec: { actions }, actors }: Lease, stops: ReadonlyArray<string>): Telling {
  if (!actions) return tellAnswer(stops)
  // VerlTool's clients list the actions' own stops too, and expect the tool to run.
  const own = actionStops(actors, actions)
  return tellAll(
    actions,
    stops.filter((stop) => !own.includes(stop)),
  )
}

/** Where the first of them starts, or else the text's length. */
const firstStop = (text: string, stops: ReadonlyArray<string>): number =>
  Math.min(text.length, ...stops.map((stop) => text.indexOf(stop)).filter((at) => at >= 0))

function makeCutter(stops: ReadonlyArray<string>) {
  let stopped = false
  function cut(text: string): string {
    const end = firstStop(text, stops)
    stopped ||= end < text.length
    return text.slice(0, end)
  }
  return { cut, hasStopped: () => stopped }
}

/** Only the last turn. A stop cuts that alone: one such as a line's end would otherwise break every call. */
function tellAnswer(stops: ReadonlyArray<string>): Telling {
  const { cut, hasStopped } = makeCutter(stops)
  let last: (Message & Pick<Reply, "reasoning_content">) | undefined
  return {
    stops: [],
    add(messages, stop) {
      last = messages.findLast(({ role }) => role === "assistant") ?? last
      return stop ? cut(textOf(last?.content ?? "")) : ""
    },
    hasStopped,
    reasoning: () => last?.reasoning_content,
  }
}

/** Every turn and observation. A stop counts only in what the model wrote. */
function tellAll({ observations = "inline", separator }: Actions, stops: ReadonlyArray<string>): Telling {
  const { cut, hasStopped } = makeCutter(stops)
  const apart = observations === "inline" && separator === undefined ? "" : "\n"
  /** An observation waits for a turn. With none the model never saw it, and a grader reads the text's end. */
  let held = ""
  function told({ role, content }: Message): string {
    const [before, text] = [held, textOf(content, () => "<image>")]
    held = role === "assistant" ? "" : before + apart + text + apart
    return role === "assistant" ? before + cut(text) : ""
  }
  return {
    stops,
    add: (messages) => messages.map(told).join(""),
    hasStopped,
    reasoning: () => undefined,
  }
}
