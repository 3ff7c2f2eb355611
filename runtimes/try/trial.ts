/** Calls to one lease's tools as a model would make them, with what a person wants to know of each. */

import * as Effect from "effect/Effect"
import type { Lease } from "../../core/environment/lease.ts"
import { readImage } from "../../core/episode/image.ts"
import { answerCall } from "../../core/episode/tool-calls.ts"
import type { Fault } from "../../core/errors.ts"
import { type Extra, readerOf, unread } from "../../core/tools/actions.ts"
import { makeMediaNotes } from "../media-notes.ts"

export type Attempt = { readonly action: string } | { readonly tool: string; readonly args: Extra }

export interface Tried {
  /** The tool server's step, or the MCP tool's result. */
  readonly reply: object
  readonly text: string
  /** All else that it holds, a line each. */
  readonly notes: ReadonlyArray<string>
}

export const listingOf = ({ tools, actors }: Lease) => ({
  tools: [...tools.values()].map(({ name, description, parameters }) => ({
    name,
    description,
    inputSchema: parameters,
  })),
  syntaxes: actors.map(({ name, syntax: { usage, stops } }) => ({ name, usage, stops })),
})

const urlOf = (data: Uint8Array | string): string => {
  const image = readImage(data)
  return typeof image === "string" ? `no image: ${image}` : image.url
}

export function makeTrial(lease: Lease, extra: Extra, folder: string | undefined) {
  const noteOn = makeMediaNotes(folder)
  const tried = (reply: object, text: string, media: ReadonlyArray<unknown>, others: object) =>
    Effect.map(Effect.forEach(media.filter(Boolean).map(String), noteOn), (named): Tried => {
      const facts = Object.entries(others).map(([key, value]) => `(${key}: ${JSON.stringify(value)})`)
      return { reply, text, notes: [...named, ...facts] }
    })

  return Effect.fnUntraced(function* (attempt: Attempt): Effect.fn.Return<Tried, Fault> {
    if ("action" in attempt) {
      const actor = yield* readerOf(lease.actors, attempt.action)
      const step = actor ? yield* actor.act(attempt.action, extra) : unread(lease.actors, false)
      const { observation, done, valid } = step
      const { obs, image, audio, ...rest } =
        typeof observation === "string" ? { obs: observation } : Object(observation)
      const flags = { ...(done && { done }), ...(!valid && { valid }) }
      return yield* tried(step, String(obs ?? ""), [image, audio].flat(), { ...rest, ...flags })
    }
    const call = { name: attempt.tool, arguments: JSON.stringify(attempt.args) }
    const answered = yield* answerCall(
      lease,
      { id: "", type: "function", function: call },
      0,
      lease.spec.limits.toolSeconds,
    )
    const { seconds: _, text, images: raw = [], audio, ...rest } = answered
    const images = raw.map(({ data }) => urlOf(data))
    const reply = { text, ...(images.length > 0 && { images }), audio, ...rest }
    const others = Object.entries(rest).filter(([, value]) => value !== false)
    return yield* tried(reply, text, [...images, audio], Object.fromEntries(others))
  })
}
