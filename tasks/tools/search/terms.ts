/** The words that a passage is found by. */
import { stemmer } from "stemmer"

/** Lucene's, for English. */
const STOP_WORDS = new Set(
  `a an and are as at be but by for if in into is it no not of on or such
  that the their then there these they this to was will with`.split(/\s+/),
)

/** Scripts written without spaces, in which each letter counts as a word. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/gu
const POSSESSIVE = /['’]s\b/g
const WORD = /[\p{L}\p{N}\p{M}]{1,64}/gu

export const wordsOf = (text: string): Array<string> =>
  text.normalize("NFKC").toLowerCase().replace(POSSESSIVE, "").replace(UNSPACED, " $& ").match(WORD) ?? []

/** Porter's stem, or nothing for a stop word. */
export const termOf = (word: string): string | undefined => (STOP_WORDS.has(word) ? undefined : stemmer(word))

export const termsOf = (text: string): Array<string> => wordsOf(text).flatMap((word) => termOf(word) ?? [])
