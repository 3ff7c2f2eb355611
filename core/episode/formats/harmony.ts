/**
 * Harmony, of gpt-oss. A turn is a run of messages, each with a header that names its channel and any recipient.
 * Turns and results are written as OpenAI's own renderer writes them; the prompt is the template's.
 */
import { toJson } from "../python-text.ts"
import { parseExactly } from "../tool-calls.ts"
import { type Call, callOf, malformed, onlyCall, readObject } from "./calls.ts"
import type { Frame } from "./frame.ts"
import type { Syntax } from "./syntax.ts"

export const HARMONY_TOKENS = ["start", "end", "message", "channel", "constrain", "return", "call"].map(
  (name) => `<|${name}|>`,
)

/** It may come before or after the channel. */
const RECIPIENT = /(?:^|\s)to=(?:functions\.)?([^\s<]*)/
const CHANNEL = /<\|channel\|>\s*(\w+)/

export function harmonySyntax(frame: Frame): Syntax {
  const { seal, unseal } = frame.vocabulary
  const [START = "", END = "", MESSAGE = "", ON = "", CONSTRAIN = "", RETURN = "", CALL = ""] = HARMONY_TOKENS.map(
    (token) => seal(token),
  )
  const NEXT = `${START}assistant`

  function readMessage(text: string) {
    const [sealedHeader = "", ...bodies] = text.split(MESSAGE)
    const header = unseal(sealedHeader)
    const body = bodies.length > 0 ? bodies.join(MESSAGE) : undefined
    return { text, body, channel: CHANNEL.exec(header)?.[1], recipient: RECIPIENT.exec(header)?.[1] }
  }

  function readCall({ text, body = "", recipient }: ReturnType<typeof readMessage>): Call {
    const args = readObject(unseal(body))
    return recipient && args ? callOf(recipient, args) : malformed(text)
  }

  return {
    delimiters: HARMONY_TOKENS,
    // `<|end|>` only ends a message.
    stops: [RETURN, CALL, ...frame.stops.filter((stop) => stop !== END)],
    endings: [RETURN, CALL],
    advice: "Send one JSON object of arguments to functions.NAME, on the commentary channel.",
    inChannels: true,

    read(text, stop) {
      const messages = text.split(END).map(readMessage)
      const called = stop === CALL ? messages.pop() : undefined
      const unsent = messages.filter(({ recipient }) => recipient !== undefined)
      const said = messages.filter(({ recipient }) => recipient === undefined)
      const join = (some: typeof said) =>
        some
          .map(({ text, body }) => (body ?? (text.includes(ON) ? "" : text)).trim())
          .filter(Boolean)
          .join("\n")
      const calls = [...unsent.map(({ text }) => malformed(text)), ...(called ? [readCall(called)] : [])]
      // Commentary is what the user is told before a call, and no part of an answer.
      const shown = said.filter(({ channel }) => channel === "final" || (channel === "commentary" && calls.length > 0))
      return { content: join(shown), reasoning: join(said.filter((each) => !shown.includes(each))), calls }
    },

    write(turn) {
      const call = onlyCall(turn)
      const aside = (channel: string, text = "") => text && `${ON}${channel}${MESSAGE}${text}${END}${NEXT}`
      const thought = aside("analysis", turn.reasoning)
      if (!call) return `${thought}${ON}final${MESSAGE}${turn.content}${RETURN}`
      const header = ` to=functions.${call.name}${ON}commentary ${CONSTRAIN}json`
      return `${thought}${aside("commentary", turn.content)}${header}${MESSAGE}${toJson(parseExactly(call.arguments))}${CALL}`
    },

    observe(results, stop, calls) {
      const messages = results.map(
        (result, at) =>
          `${START}functions.${calls[at]?.name || "unknown"} to=assistant${ON}commentary${MESSAGE}${result}${END}`,
      )
      return frame.closing(stop, [RETURN, CALL]) + messages.join("") + NEXT
    },
  }
}
