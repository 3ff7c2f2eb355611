/** What of an episode's messages becomes a choice's text. */
import { type Message, type Reply, textOf } from "../../episode/messages.ts"

export interface Telling {
  /** Gives the text that this message adds. */
  add(message: Message): string
  /** Whether the text has met one of the client's stops. Nothing more is then played. */
  hasStopped(): boolean
  end(): { readonly text: string; readonly reasoning?: string | undefined }
}

/** Where the first of them starts, or else the text's length. */
const firstStop = (text: string, stops: ReadonlyArray<string>): number =>
  Math.min(text.length, ...stops.map((stop) => text.indexOf(stop)).filter((at) => at >= 0))

/** Only the last turn. A stop cuts that alone: one such as a line's end would otherwise break every call. */
export function tellAnswer(stops: ReadonlyArray<string>): Telling {
  let last: Message & Pick<Reply, "reasoning_content"> = { role: "assistant", content: "" }
  let stopped = false
  return {
    add(message) {
      if (message.role === "assistant") last = message
      return ""
    },
    hasStopped: () => stopped,
    end() {
      const text = textOf(last.content)
      const at = firstStop(text, stops)
      stopped = at < text.length
      return { text: text.slice(0, at), reasoning: last.reasoning_content }
    },
  }
}
