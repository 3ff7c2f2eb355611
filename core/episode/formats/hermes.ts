/**
 * The Hermes format on a model's own tokenizer and template. A template that writes Hermes calls itself is
 * given the tools and results. Any other gets them as text, in its system and user turns.
 */
import { mapText } from "../../task/secrets.ts"
import { type ChatTemplate, makeChatTemplate } from "../chat-template.ts"
import { asFunctionTool, type PromptMessage } from "../messages.ts"
import { makeVocabulary, type TokenizerFiles } from "../vocabulary.ts"
import type { Format } from "./format.ts"
import { describeTools, parseTurn, writeResults, writeTurn } from "./hermes-syntax.ts"

const RESULT_MARKERS = ["<tool_response>", "</tool_response>"]
const KEPT_PROMPTS = 256
/** Marks the assistant's turn in a made-up conversation, to see what a template puts after it. */
const PROBE = "probe7c41"
const QUESTION = { role: "user", content: "?" }
const PROBE_CALL = { type: "function", function: { name: PROBE, arguments: { n: 1 } } }

/** Throws when the files are not a tokenizer, or the template has no token that ends a turn. */
export function hermes(files: TokenizerFiles): Format {
  const template = makeChatTemplate(files)
  const vocabulary = makeVocabulary(files, RESULT_MARKERS)
  const native = writesHermes(template)

  const frame = template.render([
    { role: "system", content: "!" },
    QUESTION,
    { role: "assistant", content: PROBE },
    QUESTION,
  ])
  const afterTurn = frame.slice(frame.indexOf(PROBE) + PROBE.length).trimStart()
  const [endOfTurn, endId] = [...vocabulary.controls].find(([token]) => afterTurn.startsWith(token)) ?? []
  if (endOfTurn === undefined || endId === undefined) throw new Error("its chat template ends a turn with no token")

  const inFrame = [...vocabulary.controls.keys()].filter((token) => frame.includes(token))
  const delimiters = new Set([...inFrame, ...template.boundaries, ...RESULT_MARKERS, "<|endoftext|>"])
  const ends = [template.eos ?? endOfTurn, "<|endoftext|>"].flatMap((token) => vocabulary.controls.get(token) ?? [])
  const stopIds = [...new Set([endId, ...ends])]
  const opensThinking = frame.trimEnd().endsWith("<think>")
  const fromRow = (text: string) => vocabulary.inert(text, delimiters)
  const prompts = new Map<string, Int32Array>()

  return {
    stopIds,

    prompt(messages, schemas) {
      const plain = messages.map(({ role, content }) => ({ role, content: textOf(content) }))
      const functions = schemas.map(asFunctionTool)
      const key = JSON.stringify([plain, functions])
      const known = prompts.get(key)
      if (known) return known
      const turns = plain.map(({ role, content }) => ({ role, content: fromRow(content) }))
      const tools = functions.map((tool) => Object(mapText(tool, vocabulary.inert)))
      const rendered = native ? template.render(turns, tools) : template.render(withToolsAsText(turns, tools))
      const ids = vocabulary.encode(rendered)
      if (prompts.size >= KEPT_PROMPTS) prompts.clear()
      prompts.set(key, ids)
      return ids
    },

    parse: (ids) =>
      parseTurn(vocabulary.decode(stopIds.includes(ids.at(-1) ?? -1) ? ids.slice(0, -1) : ids), opensThinking),

    observation(results, stopId) {
      const texts = results.map((result) => vocabulary.inert(result))
      const exchange = native
        ? [
            { role: "assistant", content: "", tool_calls: texts.map(() => PROBE_CALL) },
            ...texts.map((content) => ({ role: "tool", content })),
          ]
        : [
            { role: "assistant", content: PROBE },
            { role: "user", content: writeResults(texts) },
          ]
      const rendered = template.render([QUESTION, ...exchange])
      const ids = vocabulary.encode(rendered.slice(rendered.indexOf(endOfTurn, rendered.indexOf(PROBE))))
      // The policy has written the end of its turn, unless it stopped on another token.
      return stopId === endId ? ids.slice(1) : ids
    },

    write: (turn) => vocabulary.encode((opensThinking ? "\n</think>\n\n" : "") + fromRow(writeTurn(turn)) + endOfTurn),
  }
}

function writesHermes(template: ChatTemplate): boolean {
  const tool = asFunctionTool({ name: "listed", description: PROBE, parameters: { type: "object", properties: {} } })
  const exchange = [
    QUESTION,
    { role: "assistant", content: "", tool_calls: [PROBE_CALL] },
    { role: "tool", content: "" },
  ]
  try {
    const { calls } = parseTurn(template.render(exchange))
    return calls.some(({ name }) => name === PROBE) && template.render([QUESTION], [tool]).includes(PROBE)
  } catch {
    // Some templates raise on a role that they do not know.
    return false
  }
}

function withToolsAsText(turns: ReadonlyArray<{ role: string; content: string }>, tools: ReadonlyArray<object>) {
  if (tools.length === 0) return turns
  const [first, ...rest] = turns
  return first?.role === "system"
    ? [{ role: "system", content: `${first.content}\n\n${describeTools(tools)}` }, ...rest]
    : [{ role: "system", content: describeTools(tools) }, ...turns]
}

function textOf(content: PromptMessage["content"]): string {
  if (typeof content === "string") return content
  if (content.some((part) => part.type !== "text")) throw new Error("only the openai engine takes images")
  return content.map((part) => (part.type === "text" ? part.text : "")).join("")
}
