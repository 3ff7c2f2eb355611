/** Cuts an observation to a number of tokens, where VerlTool cuts it and with its markers, which come on top. */
import type { Actions } from "../../task/actions.ts"
import type { Content, Part } from "../messages.ts"
import type { Placed } from "../vision/vision.ts"

type Cutting = Pick<Actions, "observationTokens" | "truncate">

/** VerlTool's own, though `left` marks the end that it keeps. Models were trained on them. */
const MARKERS = { left: "...(truncated)", right: "(truncated)...", middle: "...(truncated)..." }

/** For an engine whose tokens cannot be counted. */
const CHARACTERS_A_TOKEN = 4

/** What stands before the marker, and after it. */
function endsOf<A extends { slice(from: number, to?: number): A }>(all: A, most: number, side: Cutting["truncate"]) {
  const [half, nothing] = [Math.floor(most / 2), all.slice(0, 0)]
  if (side === "middle") return [all.slice(0, half), all.slice(-half)] as const
  return [side === "left" ? all.slice(-most) : all.slice(0, most), nothing] as const
}

export function joinIds(...parts: ReadonlyArray<Int32Array>): Int32Array {
  return Int32Array.from(parts.flatMap((part) => [...part]))
}

/** One with images keeps its start, whatever the side, and no part of an image. */
export function cutIds(whole: Placed, cutting: Cutting, encode: (text: string) => Int32Array): Placed {
  const { observationTokens: most, truncate } = cutting
  const { ids, media } = whole
  if (ids.length <= most) return whole
  if (media.length === 0) {
    const [head, tail] = endsOf(ids, most, truncate)
    return { ids: joinIds(head, encode(MARKERS[truncate]), tail), media }
  }
  let end = most
  // VerlTool also drops the token before the image.
  for (const { start, length } of media.toReversed()) if (start <= end && end < start + length) end = start - 1
  return {
    ids: joinIds(ids.subarray(0, Math.max(0, end)), encode(MARKERS.left)),
    media: media.filter(({ start }) => start < end),
  }
}

/** What those ids show. */
export function contentOf({ ids, media }: Placed, decode: (ids: Int32Array) => string): Content {
  if (media.length === 0) return decode(ids)
  const text = (from: number, to?: number): Array<Part> =>
    from < (to ?? ids.length) ? [{ type: "text", text: decode(ids.subarray(from, to)) }] : []
  let at = 0
  const parts = media.flatMap(({ url, start, length }): Array<Part> => {
    const before = text(at, start)
    at = start + length
    return [...before, { type: "image_url", image_url: { url } }]
  })
  return [...parts, ...text(at)]
}

export function cutText(content: Content, { observationTokens, truncate }: Cutting): Content {
  const most = observationTokens * CHARACTERS_A_TOKEN
  const cut = (text: string) =>
    text.length <= most ? text : endsOf(text, most, truncate).join(MARKERS[truncate]).toWellFormed()
  if (typeof content === "string") return cut(content)
  return content.map((part) => (part.type === "text" ? { ...part, text: cut(part.text) } : part))
}
