/** Turns of plain text that may start with a `<think>` block, as Qwen's do. */
import type { Parsed } from "./format.ts"
import type { Frame } from "./frame.ts"

export function readThinking(
  { vocabulary, opensThinking }: Frame,
  sealed: string,
  read: (said: string) => Parsed,
): Parsed {
  const turn = vocabulary.unseal(sealed)
  if (!opensThinking && !turn.trimStart().startsWith("<think>")) return read(turn)
  // A call that is only thought about is not made.
  const [thought = "", ...rest] = turn.split("</think>")
  return { ...read(rest.join("</think>")), reasoning: thought.replace("<think>", "").trim() }
}

export function writeThinking(
  { vocabulary: { seal }, opensThinking, endOfTurn }: Frame,
  reasoning = "",
  said = "",
): string {
  const thought = opensThinking || reasoning ? reasoning + seal("\n</think>\n\n") : ""
  return (thought && !opensThinking ? seal("<think>\n") : "") + thought + said + endOfTurn
}
