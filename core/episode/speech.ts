/** How an episode's text becomes ids, and back: with the model's own tool calls, or with actions in plain text. */
import type { Actions } from "../task/actions.ts"
import { endOfStop, idsToStop } from "./actions/stops.ts"
import { contentOf, cutIds, joinIds } from "./actions/truncation.ts"
import type { Format, Parsed, Wrapping } from "./formats/format.ts"
import { encodeWithImages, promptWithImages } from "./marking.ts"
import type { Content, PromptMessage, ToolSchema } from "./messages.ts"
import type { Placed } from "./vision/vision.ts"

/** One serves one episode. It throws on what cannot be encoded. */
export interface Speech {
  prompt(instruction: ReadonlyArray<PromptMessage>): Placed
  /** How many of the ids it takes to spell one of `stops`. */
  stopAt(ids: Int32Array, stops: ReadonlyArray<string>): number | undefined
  /** `action` is the text up to the end of its stop string. */
  read(ids: Int32Array, stops: ReadonlyArray<string>): Parsed & { readonly action?: string }
  /** Takes the results of the turn that was read last. Gives what is shown of each, and all ids up to the next turn. */
  observe(results: ReadonlyArray<Content>): { readonly shown: ReadonlyArray<Content>; placed(): Placed }
}

export function inCalls(format: Format, tools: ReadonlyArray<ToolSchema>): Speech {
  let lastId = -1
  let lastCalls: Parsed["calls"] = []
  return {
    prompt: (instruction) => promptWithImages(format, instruction, tools),
    stopAt: () => undefined,
    read(ids) {
      const parsed = format.parse(ids, tools)
      lastId = ids.at(-1) ?? -1
      lastCalls = parsed.calls
      return parsed
    },
    observe: (shown) => ({
      shown,
      placed: () => encodeWithImages(format, shown, (texts) => format.observation(texts, lastId, lastCalls)),
    }),
  }
}

export function plainIn(format: Format, actions: Wrapping) {
  if (!format.plain) throw new Error("this engine's format takes no actions in plain text")
  return format.plain(actions)
}

export function inActions(format: Format, actions: Actions): Speech {
  const plain = plainIn(format, actions)
  let lastId = -1
  return {
    prompt: (instruction) => promptWithImages({ ...format, prompt: plain.prompt }, instruction, []),
    stopAt: (ids, stops) => idsToStop(ids, stops, plain.decode),
    read(ids, stops) {
      lastId = ids.at(-1) ?? -1
      const text = plain.decode(ids)
      const content = format.stopIds.includes(lastId) ? plain.decode(ids.subarray(0, -1)) : text
      const end = format.vision?.reserved.includes(lastId) ? undefined : endOfStop(text, stops)
      return { content, calls: [], ...(end !== undefined && { action: content.slice(0, end) }) }
    },
    observe([result = ""]) {
      // Apart from what stands around it, as VerlTool encodes it.
      const whole = encodeWithImages(format, [result], ([text = ""]) => plain.observation(text))
      const cut = cutIds(whole, actions, plain.observation)
      const before = plain.before(lastId)
      const media = cut.media.map((each) => ({ ...each, start: before.length + each.start }))
      return {
        shown: [cut === whole ? result : contentOf(cut, plain.decode)],
        placed: () => ({ ids: joinIds(before, cut.ids, plain.after), media }),
      }
    },
  }
}
