/** What is particular to one format, as sealed text, and how that becomes a `Format`. */
import { kept } from "../../kept.ts"
import { exchange, PROBE, QUESTION, type Turn, tryRender } from "../chat-template.ts"
import { asFunctionTool, type PromptMessage, type ToolSchema } from "../messages.ts"
import type { Format, Parsed, Plain } from "./format.ts"
import type { Frame } from "./frame.ts"
import { plainOf } from "./plain.ts"

export interface Syntax {
  /** The spellings of the tokens that it adds to the frame's delimiters. */
  readonly delimiters: ReadonlyArray<string>
  readonly stops: ReadonlyArray<string>
  /** The stops that do for the template's end of a turn. */
  readonly endings?: ReadonlyArray<string>
  /** Whether tokens set the answer apart from the thought. */
  readonly inChannels?: true
  readonly advice: string
  /** If there is this, the tools go in the system turn as its text, and the template does not see them. */
  readonly describe?: (tools: ReadonlyArray<ToolSchema>) => string
  /** `stop` is empty if the turn was cut short. */
  read(text: string, stop: string, tools?: ReadonlyArray<ToolSchema>): Parsed
  /** With its stop token. */
  write(turn: Parsed, tools?: ReadonlyArray<ToolSchema>): string
  observe(results: ReadonlyArray<string>, stop: string, calls: Parsed["calls"]): string
}

export function formatOf(frame: Frame, syntax: Syntax): Format {
  const { vocabulary, render, delimiters } = frame
  const { controls, seal, unseal, encodeSealed, decodeSealed } = vocabulary
  const reserved = new Set([...delimiters, ...syntax.delimiters])
  const markers = new Set([...controls.keys()].filter((token) => !reserved.has(token)))
  const stops = new Map(syntax.stops.map((stop) => [controls.get(unseal(stop)) ?? -1, stop]))
  stops.delete(-1)
  const plains = new Map<string, Plain>()

  /** A row's text may spell the tokens among `allowed`. */
  function prompting(allowed: ReadonlySet<string>, describe?: Syntax["describe"]): Format["prompt"] {
    const prompts = new Map<string, Int32Array>()
    return (messages, tools) => {
      const described = describe?.(tools)
      const functions = described === undefined ? tools.map(asFunctionTool) : []
      const texts = messages.map(({ role, content }) => ({ role, content: textOf(content) }))
      return kept(prompts, JSON.stringify([texts, described, functions]), () => {
        const turns = texts.map(({ role, content }) => ({ role, content: seal(content, allowed) }))
        return encodeSealed(render(described ? withSystemText(turns, described) : turns, functions))
      })
    }
  }

  return {
    stopIds: [...stops.keys()],
    advice: syntax.advice,
    opensThinking: frame.opensThinking,
    prompt: prompting(markers, syntax.describe),
    encodePrompt: vocabulary.encode,

    parse(ids, tools) {
      const stop = stops.get(ids.at(-1) ?? -1) ?? ""
      const { content, reasoning, calls } = syntax.read(decodeSealed(stop ? ids.subarray(0, -1) : ids), stop, tools)
      return {
        content: unseal(content),
        ...(reasoning ? { reasoning: unseal(reasoning) } : {}),
        calls: calls.map((call) => ({ name: unseal(call.name), arguments: unseal(call.arguments) })),
      }
    },

    observation: (results, stopId, calls = []) => encodeSealed(syntax.observe(results, stops.get(stopId) ?? "", calls)),

    write: (turn, tools) => encodeSealed(seal(syntax.write(turn, tools), markers)),

    plain(wrapping) {
      const key = JSON.stringify([wrapping.observations, wrapping.separator])
      return kept(plains, key, () => plainOf(frame, { stops, markers, prompting }, wrapping))
    },
  }
}

const PROBE_TOOL = asFunctionTool({
  name: "listed",
  description: PROBE,
  parameters: { type: "object", properties: {} },
})

export const listsTools = ({ render }: Frame): boolean => tryRender(render, [QUESTION], [PROBE_TOOL]).includes(PROBE)

/** Whether the template lists tools, and writes a call that this syntax reads. */
export function agrees(frame: Frame, syntaxOn: (frame: Frame) => Syntax): boolean {
  // A prompt may end in an opened or empty thought, which a past turn lacks.
  const { read, stops } = syntaxOn({ ...frame, opensThinking: false })
  const prompt = tryRender(frame.render, [QUESTION])

  function readsBack(args: object | string): boolean {
    const text = tryRender(frame.render, exchange([""], args))
    const ends = stops.map((stop) => ({ stop, at: text.indexOf(stop, text.indexOf(PROBE)) }))
    const [end] = ends.filter(({ at }) => at >= 0).sort((a, b) => a.at - b.at)
    const { calls } = read(text.slice(text.startsWith(prompt) ? prompt.length : 0, end?.at), end?.stop ?? "")
    return calls.some((call) => call.name === PROBE && call.arguments === '{"n":1}')
  }
  // Some templates take arguments only as JSON text.
  return listsTools(frame) && [{ n: 1 }, '{"n":1}'].some(readsBack)
}

function withSystemText(turns: ReadonlyArray<Turn>, text: string): ReadonlyArray<Turn> {
  const [first, ...rest] = turns
  return first?.role === "system"
    ? [{ role: "system", content: `${first.content}\n\n${text}` }, ...rest]
    : [{ role: "system", content: text }, ...turns]
}

function textOf(content: PromptMessage["content"]): string {
  if (typeof content === "string") return content
  if (content.some((part) => part.type !== "text")) throw new Error("only the openai engine takes images")
  return content.map((part) => (part.type === "text" ? part.text : "")).join("")
}
