/** A model's turns with no syntax of calls, for actions in plain text. No tool is listed in its prompt. */
import { OBSERVATION } from "../../task/actions.ts"
import { PROBE, QUESTION, tryRender } from "../chat-template.ts"
import type { Format, Plain, Wrapping } from "./format.ts"
import type { Frame } from "./frame.ts"
import { RESULT_TAGS } from "./hermes.ts"

const SLOT = "slot5e92"

/** The sealed text before and after an observation. */
function around({ vocabulary, render, endOfTurn }: Frame, { observations = "inline", separator }: Wrapping) {
  if (separator !== undefined) return separator.split(OBSERVATION).map((text) => vocabulary.seal(text))
  if (observations === "inline") return ["", ""]
  const turns = [QUESTION, { role: "assistant", content: PROBE }, { role: observations, content: SLOT }]
  const text = tryRender(render, turns)
  const start = text.indexOf(endOfTurn, text.indexOf(PROBE))
  const sides = start === -1 ? [] : text.slice(start).split(SLOT)
  if (sides.length === 2) return sides
  throw new Error(`the chat template writes no ${observations} turn after the assistant's. Give \`actions.separator\``)
}

interface Parts {
  readonly stops: ReadonlyMap<number, string>
  /** The control tokens that a row may spell. */
  readonly markers: ReadonlySet<string>
  prompting(allowed: ReadonlySet<string>): Format["prompt"]
}

export function plainOf(frame: Frame, { stops, markers, prompting }: Parts, wrapping: Wrapping): Plain {
  const { seal, unseal, encodeSealed, decode } = frame.vocabulary
  const [before = "", after = ""] = around(frame, wrapping)
  const [opening, closing] = [encodeSealed(before), encodeSealed(after)]
  // Some tools write these around their output. They are only markers, unless they make a turn the tool's.
  const tags = RESULT_TAGS.filter((tag) => !unseal(before + after).includes(tag) && !frame.delimiters.includes(tag))
  const allowed = new Set([...markers, ...tags])
  const prompt = prompting(allowed)
  const ending = [...stops.values()].find((stop) => stop === frame.endOfTurn) ?? [...stops.values()][0] ?? ""

  /** Only the outermost pair, so that the output between them cannot close it. */
  function sealTags(text: string): string {
    const [open, close] = tags
    if (!open || !close || !text.trimStart().startsWith(open) || !text.trimEnd().endsWith(close)) return text
    const [from, to] = [text.indexOf(open) + open.length, text.lastIndexOf(close)]
    return seal(text.slice(0, from)) + text.slice(from, to) + seal(text.slice(to))
  }

  return {
    prompt: (messages) => prompt(messages, []),
    decode,
    observation: (text) => encodeSealed(sealTags(text)),
    before: (lastId) => (stops.has(lastId) && opening[0] === lastId ? opening.subarray(1) : opening),
    after: closing,
    write(text, ends) {
      // The end of a turn may be an action's stop string.
      const last = ends ? "" : ([...stops.values()].map(unseal).find((stop) => text.endsWith(stop)) ?? "")
      return encodeSealed(seal(text.slice(0, text.length - last.length), allowed) + (ends ? ending : seal(last)))
    },
  }
}
