/** Which tokens the loss counts. An episode that is masked whole still counts in its group's mean, as in VerlTool. */
import type { Episode } from "../episode/episode.ts"
import type { Sequence } from "../episode/ledger.ts"
import { textOf } from "../episode/messages.ts"
import type { Settings } from "../run/settings.ts"

const UNFINISHED: ReadonlyArray<Episode["stop"]> = ["token_limit", "turn_limit", "time_limit"]
const ANSWER_MARKS = ["\\boxed", "final_answer("]

/** No call of its worked, and it marked no answer. */
function isVoid({ messages, toolErrors }: Episode): boolean {
  // The instruction may hold turns of the assistant's too.
  const own = messages.slice(messages.findLastIndex(({ role }) => role === "user" || role === "system") + 1)
  const said = own.flatMap(({ role, content }) => (role === "assistant" ? [textOf(content)] : []))
  const answers = said.some((text) => ANSWER_MARKS.some((mark) => text.includes(mark)))
  return !answers && own.length - said.length <= toolErrors
}

export const isMasked = (episode: Episode, { maskUnfinished = false, maskVoid = false }: Settings): boolean =>
  (maskUnfinished && UNFINISHED.includes(episode.stop)) || (maskVoid && isVoid(episode))

/** An image's tokens are never a target: a policy that samples one ends its episode. */
function withObservations({ promptIds, mask, media }: Sequence): Uint8Array {
  const all = new Uint8Array(promptIds.length + mask.length).fill(1)
  for (const { start, length } of media) all.fill(0, start, start + length)
  return all.slice(promptIds.length)
}

/** The episode with the loss's masks in place of its own. */
export function forLoss<E extends Episode>(episode: E, settings: Settings): E {
  const masked = isMasked(episode, settings)
  if (!masked && !settings.trainOnObservations) return episode
  const maskOf = (sequence: Sequence) => (masked ? new Uint8Array(sequence.mask.length) : withObservations(sequence))
  return { ...episode, sequences: episode.sequences.map((each) => ({ ...each, mask: maskOf(each) })) }
}
