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

/** `promptWith` takes the markers that a row may spell, beside those that it always may. */
export function plainOf(
  frame: Frame,
  stops: ReadonlyMap<number, string>,
  promptWith: (markers: ReadonlyArray<string>) => Format["prompt"],
  wrapping: Wrapping,
): Plain {
  const { seal, unseal, encodeSealed, decode } = frame.vocabulary
  const [before = "", after = ""] = around(frame, wrapping)
  const [opening, closing] = [encodeSealed(before), encodeSealed(after)]
  // Some tools write these around their output. They are only markers, unless they make a turn the tool's.
  const tags = RESULT_TAGS.filter((tag) => !unseal(before + after).includes(tag) && !frame.delimiters.includes(tag))
  const prompt = promptWith(tags)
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
    write: (text, ends) => encodeSealed(seal(text) + (ends ? ending : "")),
  }
}
