/** What a model's tokenizer and template say about its turns, whatever the format. All text here is sealed. */
import { CONVERSATION, exchange, makeChatTemplate, PROBE, QUESTION, type Render } from "../chat-template.ts"
import { makeVocabulary, type TokenizerFiles, type Vocabulary } from "../vocabulary.ts"

export interface Frame {
  readonly vocabulary: Vocabulary
  readonly render: Render
  readonly endOfTurn: string
  /** The end of a turn, and the ends of a text. */
  readonly stops: ReadonlyArray<string>
  /** The spellings of the tokens that delimit turns. */
  readonly delimiters: ReadonlyArray<string>
  /** Whether the prompt ends inside a `<think>` block. */
  readonly opensThinking: boolean
  /** What follows the end of the policy's turn, if the user then says this. */
  asUser(text: string): string
  /** The same, if tools give these results. */
  asTools(results: ReadonlyArray<string>): string
  /** The end of the turn, unless the policy stopped on it, or on one of these that do for it. */
  closing(stop: string, endings?: ReadonlyArray<string>): string
}

/** `markers` are control tokens even where the tokenizer does not call them special. */
export function makeFrame(files: TokenizerFiles, markers: ReadonlyArray<string>): Frame {
  const vocabulary = makeVocabulary(files, markers)
  const { controls, seal, unseal } = vocabulary
  const { render, filling, eos, boundaries } = makeChatTemplate(files, vocabulary)

  const conversation = unseal(render(CONVERSATION))
  const inConversation = [...controls.keys()].filter((token) => conversation.includes(token))
  const afterTurn = conversation.slice(conversation.indexOf(PROBE) + PROBE.length).trimStart()
  const ending = inConversation.find((token) => afterTurn.startsWith(token))
  if (ending === undefined) throw new Error("its chat template ends a turn with no token")
  const endOfTurn = seal(ending)
  const afterProbe = (text: string) => text.slice(text.indexOf(endOfTurn, text.indexOf(PROBE)) + endOfTurn.length)
  const withResults = filling(exchange)
  const withUser = filling(([content = ""]) => [
    QUESTION,
    { role: "assistant", content: PROBE },
    { role: "user", content },
  ])

  return {
    vocabulary,
    render,
    endOfTurn,
    stops: [ending, eos ?? ending, "<|endoftext|>"].filter((token) => controls.has(token)).map((token) => seal(token)),
    delimiters: [...inConversation, ...boundaries, "<|endoftext|>"],
    opensThinking: conversation.trimEnd().endsWith("<think>"),
    asUser: (content) => afterProbe(withUser([content])),
    asTools: (results) => afterProbe(withResults(results)),
    closing: (stop, endings = []) => (stop === endOfTurn || endings.includes(stop) ? "" : endOfTurn),
  }
}
