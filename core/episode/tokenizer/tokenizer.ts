/** Text to ids and back, as a `tokenizer.json` says, with no token added at either end. */
import { Tokenizer as AnyTokenizer } from "@huggingface/tokenizers"
import { byteLevel } from "./byte-level.ts"

export interface Tokenizer {
  encode(text: string): Array<number>
  decode(ids: Int32Array): string
}

export function makeTokenizer(json: object, config: Readonly<Record<string, unknown>>): Tokenizer {
  const changesText = config.remove_space === true || Boolean(config.do_lowercase_and_remove_accent)
  return (changesText ? undefined : byteLevel(json)) ?? fromLibrary(new AnyTokenizer(json, config))
}

const fromLibrary = (tokenizer: AnyTokenizer): Tokenizer => ({
  encode: (text) => tokenizer.encode(text, { add_special_tokens: false }).ids,
  decode: (ids) => (ids.length === 0 ? "" : tokenizer.decode([...ids], { clean_up_tokenization_spaces: false })),
})
