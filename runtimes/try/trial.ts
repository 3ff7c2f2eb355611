/** Calls to one lease's tools as a model would make them, with what a person wants to know of each. */
import { mkdir, writeFile } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import type { Lease } from "../../core/environment/lease.ts"
import { readImage } from "../../core/episode/image.ts"
import { answerCall } from "../../core/episode/tool-calls.ts"
import { describe, environmentFault, type Fault } from "../../core/errors.ts"
import { type Extra, readerOf, unread } from "../../core/tools/actions.ts"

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

/** Images and sounds are saved in `folder`, if there is one, and no file there is written over. */
export function makeMediaNotes(folder: string | undefined) {
  let saved = 0
  async function save(into: string, kind: string, ending: string, base64: string): Promise<string> {
    await mkdir(into, { recursive: true })
    while (true) {
      const file = join(into, `${kind}-${++saved}.${ending}`)
      try {
        await writeFile(file, base64, { encoding: "base64", flag: "wx" })
        return file
      } catch (error) {
        if (Object(error).code !== "EEXIST") throw error
      }
    }
  }

  return Effect.fnUntraced(function* (url: string) {
    const [head = "", kind = "", ending = ""] = /^data:(image|audio)\/(?:x-)?(\w+)[^,]*;base64,/.exec(url) ?? []
    if (!head) return `(${url.slice(0, 200)})`
    const image = kind === "image" ? readImage(url) : ""
    const what = `${kind}/${ending}${typeof image === "string" ? "" : `, ${image.width}x${image.height}`}`
    if (folder === undefined) return `(${what}; --out FOLDER saves it)`
    return yield* Effect.tryPromise({
      try: async () => `(${what}: ${await save(folder, kind, ending, url.slice(head.length))})`,
      catch: (error) => environmentFault(`--out: ${describe(error)}`),
    })
  })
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
