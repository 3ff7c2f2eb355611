/**
 * A model's tokenizer, arranged so that text from a tool or a row cannot become a token that delimits turns.
 *
 * Inside, every control token is renamed to a random string, so its usual spelling is plain text. In *sealed* text the
 * control tokens go by those names, and nothing that is put into it, cut or joined can add one.
 */

import * as z from "zod"
import { MEDIA_ID, mediaMark } from "./media.ts"
import { anyOf } from "./tokenizer/any-of.ts"
import { makeTokenizer } from "./tokenizer/tokenizer.ts"

/** The contents of a model's `tokenizer.json`, `tokenizer_config.json` and, if it has one, `chat_template.jinja`. */
export interface TokenizerFiles {
  readonly tokenizer: unknown
  readonly config: unknown
  readonly template?: string | undefined
}

const TokenizerJson = z.looseObject({
  added_tokens: z.array(z.looseObject({ id: z.int(), content: z.string(), special: z.boolean().default(false) })),
})

export interface Vocabulary {
  /** The id of each control token, by its spelling. */
  readonly controls: ReadonlyMap<string, number>
  /** Turns the spellings of the given control tokens, or of all, into those tokens. */
  seal(text: string, among?: ReadonlySet<string>): string
  /** Keeps the given control tokens, or all of them, from being sealed in this text. */
  inert(text: string, among?: ReadonlySet<string>): string
  unseal(sealed: string): string
  encodeSealed(sealed: string): Int32Array
  decodeSealed(ids: Int32Array): string
  /** For trusted text, in which every spelling is a token. */
  encode(text: string): Int32Array
  decode(ids: Int32Array): string
}

/** The control tokens are the special ones, and any added token among `markers`. */
export function makeVocabulary(files: TokenizerFiles, markers: ReadonlyArray<string>): Vocabulary {
  const json = TokenizerJson.parse(files.tokenizer)
  const secret = crypto.randomUUID().replaceAll("-", "")
  const mark = `${secret}x`
  const alias = (id: number) => `${secret}y${id}z`
  const aliases = new RegExp(`${secret}y(\\d+)z`, "g")

  const isControl = (token: { special: boolean; content: string }) => token.special || markers.includes(token.content)
  const controls = new Map(json.added_tokens.filter(isControl).map(({ content, id }) => [content, id]))
  const spellings = new Map([...controls].map(([content, id]) => [id, content]))
  const isControlId = new Uint8Array(Math.max(0, ...spellings.keys()) + 1)
  for (const id of spellings.keys()) isControlId[id] = 1
  const renamed = json.added_tokens.map((token) => (isControl(token) ? { ...token, content: alias(token.id) } : token))
  const tokenizer = makeTokenizer({ ...json, added_tokens: renamed }, Object(files.config))

  const anyControl = anyOf(controls.keys())
  const spelt = new RegExp(anyControl, "g")
  const markedOrSpelt = new RegExp(`${mark}(${anyControl})|${anyControl}`, "g")

  const seal: Vocabulary["seal"] = (text, among) =>
    text.replace(
      markedOrSpelt,
      (found, plain?: string) => plain ?? (among?.has(found) === false ? found : alias(controls.get(found) ?? -1)),
    )
  const unseal = (sealed: string) => sealed.replace(aliases, (_, id: string) => spellings.get(Number(id)) ?? "")

  function encodeSealed(sealed: string): Int32Array {
    // Lone surrogates have no bytes; a Python tokenizer would refuse them.
    const [first = [], ...others] = sealed.toWellFormed().split(mediaMark()).map(tokenizer.encode)
    const ids = others.reduce((before, piece) => before.concat(MEDIA_ID, piece), first)
    let found = 0
    for (const id of ids) if (isControlId[id]) found++
    if (found > (sealed.match(aliases)?.length ?? 0)) {
      throw new Error("this tokenizer builds a control token out of plain text, so turns could be forged")
    }
    return new Int32Array(ids)
  }

  return {
    controls,
    seal,
    inert: (text, among) => text.replace(spelt, (found) => (among?.has(found) === false ? found : mark + found)),
    unseal,
    encodeSealed,
    decodeSealed: tokenizer.decode,
    encode: (text) => encodeSealed(seal(text)),
    decode: (ids) => unseal(tokenizer.decode(ids)),
  }
}
