/** How each of the two APIs words a choice, whole or in a stream. */
import type { Ending, Piece } from "./choice.ts"

export interface Wording {
  readonly prefix: string
  readonly whole: string
  readonly chunk: string
  say(part: "message" | "delta", text: string, more: { role?: "assistant"; reasoning?: string | undefined }): object
}

export const CHAT: Wording = {
  prefix: "chatcmpl",
  whole: "chat.completion",
  chunk: "chat.completion.chunk",
  say: (part, content, { role, reasoning }) => ({
    [part]: { role, content, reasoning_content: reasoning, ...(part === "message" && { refusal: null }) },
  }),
}

export const COMPLETION: Wording = {
  prefix: "cmpl",
  whole: "text_completion",
  chunk: "text_completion",
  say: (_, text) => ({ text }),
}

export const choiceOf = (index: number, said: object, { steps }: Piece, ending?: Ending) => ({
  index,
  ...said,
  logprobs: null,
  finish_reason: ending?.finish ?? null,
  tiltyard: { steps, stop: ending?.stop ?? null },
})

/** The choices of one prompt are `n` in a row, and it counts once. */
export function usageOf(endings: ReadonlyArray<Ending>, n: number) {
  const prompt = endings.reduce((sum, { promptTokens }, index) => sum + (index % n === 0 ? promptTokens : 0), 0)
  const completion = endings.reduce((sum, { tokens }) => sum + tokens, 0)
  return { prompt_tokens: prompt, completion_tokens: completion, total_tokens: prompt + completion }
}
