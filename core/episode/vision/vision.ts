/** Puts images among a model's tokens. Outside the spans that it reports, the ids that it gives hold no reserved one. */
import * as z from "zod"
import { describe } from "../../errors.ts"
import type { Image } from "../image.ts"
import { MEDIA_ID, type Media } from "../media.ts"
import type { Sight } from "../observations.ts"
import { makeVocabulary, type TokenizerFiles, type Vocabulary } from "../vocabulary.ts"
import type { Family, FamilyFiles } from "./family.ts"
import { gemma3, gemma4 } from "./gemma.ts"
import { idefics } from "./idefics.ts"
import { qwen } from "./qwen.ts"

/** By `model_type`. The local engine has the same list, in its vision.py. */
export const FAMILIES: Readonly<Record<string, (files: FamilyFiles) => Family>> = {
  qwen2_vl: qwen,
  qwen2_5_vl: qwen,
  qwen3_vl: qwen,
  qwen3_vl_moe: qwen,
  qwen3_5: qwen,
  qwen3_5_moe: qwen,
  gemma3,
  gemma4,
  gemma4_unified: gemma4,
  idefics3: idefics,
}

export interface Placed {
  readonly ids: Int32Array
  readonly media: ReadonlyArray<Media>
}

export interface Vision extends Sight {
  readonly reserved: ReadonlyArray<number>
  /** Writes one image's span at each `MEDIA_ID`, and spells out as plain text any reserved id that is there already. */
  place(ids: Int32Array, images: ReadonlyArray<Image>): Placed
}

/** The contents of `config.json` and, where the model has them, `processor_config.json` and `preprocessor_config.json`. */
export interface VisionFiles {
  readonly model: unknown
  readonly processor?: unknown
  readonly preprocessor?: unknown
}

const Seeing = z.object({ model_type: z.string(), vision_config: z.looseObject({}) })
const Added = z.object({ added_tokens: z.array(z.object({ id: z.int(), content: z.string() })) })
const Nested = z.object({ image_processor: z.looseObject({}) })

/** Gives nothing for a model that takes only text. One whose images cannot be counted serves until it meets an image. */
export function visionOf(files: VisionFiles, tokenizer: TokenizerFiles): Vision | undefined {
  const type = Seeing.safeParse(files.model).data?.model_type
  if (type === undefined) return undefined
  const read = Object.hasOwn(FAMILIES, type) ? FAMILIES[type] : undefined
  if (!read) return unusable(`its type is ${type}, and the known ones are ${Object.keys(FAMILIES).join(", ")}`)
  const imageProcessor = Nested.safeParse(files.processor).data?.image_processor ?? files.preprocessor
  if (!imageProcessor) return unusable("it has no preprocessor_config.json")

  const added = Added.parse(tokenizer.tokenizer).added_tokens
  function idOf(token: string): number {
    const found = added.find(({ content }) => content === token)
    if (!found) throw new Error(`its tokenizer has no ${token}`)
    return found.id
  }
  try {
    const encode = (text: string) => vocabulary().encode(text)
    const family = read({ model: files.model, processor: files.processor ?? {}, imageProcessor, idOf, encode })
    const markers = added.filter(({ id }) => family.reserved.includes(id)).map(({ content }) => content)
    // A second tokenizer takes seconds to build, and most runs never need it.
    let made: Vocabulary | undefined
    const vocabulary = () => (made ??= makeVocabulary(tokenizer, markers))
    return { reserved: family.reserved, mostAspect: family.mostAspect, place: placing(family, vocabulary) }
  } catch (error) {
    return unusable(error instanceof z.ZodError ? z.prettifyError(error).replace(/\s+/g, " ") : describe(error))
  }
}

const unusable = (why: string): Vision => ({
  reserved: [],
  place(ids, images) {
    if (images.length === 0) return { ids, media: [] }
    throw new Error(`this model's image tokens cannot be counted: ${why}. \`limits.images: 0\` hides tools' images`)
  },
})

function placing(family: Family, vocabulary: () => Vocabulary): Vision["place"] {
  const { margin = "", mostAspect = Number.POSITIVE_INFINITY } = family
  const reserved = new Set(family.reserved)
  const decode = (ids: ReadonlyArray<number>) => vocabulary().decode(Int32Array.from(ids))
  const spelt = (id: number) => [...vocabulary().encode(vocabulary().inert(decode([id])))]
  const isBreak = (id: number | undefined) => margin !== "" && id !== undefined && /^\n+$/.test(decode([id]))

  /** Takes the line breaks off one end of a text. */
  function breaksOff(text: Array<number>, end: 0 | -1): Array<number> {
    const taken = []
    while (isBreak(text.at(end))) taken.push(...text.splice(end, 1))
    return end === 0 ? taken : taken.reverse()
  }
  /** A margin and the line breaks beside it are one token. */
  const widened = (breaks: ReadonlyArray<number>, margins: number) =>
    margin && margins > 0 ? [...vocabulary().encode(decode(breaks) + margin.repeat(margins))] : []

  return (marked, images) => {
    const texts: Array<Array<number>> = [[]]
    for (const id of marked) {
      if (id === MEDIA_ID) texts.push([])
      else texts.at(-1)?.push(...(reserved.has(id) ? spelt(id) : [id]))
    }
    if (texts.length - 1 !== images.length)
      throw new Error(`the chat template shows ${texts.length - 1} of ${images.length} images`)

    let ids: Array<number> = []
    const media: Array<Media> = []
    for (const [index, image] of images.entries()) {
      const { width, height, url } = image
      if (Math.max(width / height, height / width) > mostAspect)
        throw new Error(`an image of ${width}x${height} is too narrow for this model`)
      const [text = [], next = []] = texts.slice(index)
      const [before, after] = [breaksOff(text, -1), breaksOff(next, 0)]
      // Between two images with no other text, both margins belong to the first.
      const opening = widened(before, index > 0 && text.length === 0 ? 0 : 1)
      const closing = widened(after, index + 1 < images.length && next.length === 0 ? 2 : 1)
      const span = opening.concat(family.span(image), closing)
      const placeholderIds = [...before, ...family.placeholderIds, ...after]
      media.push({ url, start: ids.length + text.length, length: span.length, placeholderIds })
      ids = ids.concat(text, span)
    }
    return { ids: Int32Array.from(ids.concat(texts.at(-1) ?? [])), media }
  }
}
