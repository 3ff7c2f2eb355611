/**
 * Byte-level BPE, which Qwen, Llama 3, gpt-oss and SmolLM use, with no string for each token and merge. Every turn
 * goes through it. It takes only the options that it knows to give the ids of Hugging Face's `tokenizers`.
 */

import * as Predicate from "effect/Predicate"
import * as z from "zod"
import { anyOf } from "./any-of.ts"
import { Merges } from "./merges.ts"
import type { Tokenizer } from "./tokenizer.ts"
import { Cuts, wordsOf } from "./words.ts"

const Unset = z.union([z.literal([false, "", 0]), z.null()]).optional()

const ByteLevelFile = z
  .object({
    normalizer: z.object({ type: z.literal("NFC") }).nullable(),
    pre_tokenizer: Cuts,
    decoder: z.object({ type: z.literal("ByteLevel") }),
    added_tokens: z.array(
      z.object({
        id: z.int().nonnegative(),
        content: z.string().min(1),
        normalized: z.boolean(),
        ...{ lstrip: Unset, rstrip: Unset, single_word: Unset },
      }),
    ),
    model: z.object({
      type: z.literal("BPE"),
      vocab: z.custom<Readonly<Record<string, number>>>(Predicate.isObject),
      merges: z.custom<ReadonlyArray<string | readonly [string, string]>>(Array.isArray),
      ignore_merges: z.boolean().default(false),
      ...{ dropout: Unset, unk_token: Unset, byte_fallback: Unset },
      ...{ continuing_subword_prefix: Unset, end_of_word_suffix: Unset },
    }),
  })
  .refine(({ normalizer, added_tokens }) => !normalizer || added_tokens.every(({ normalized }) => !normalized))

type File = z.output<typeof ByteLevelFile>

/** A vocabulary spells each byte as one printable character: itself if it is one, or else the next from U+0100 on. */
const CHARACTERS = (() => {
  let spare = 0x100
  const isPrintable = (byte: number) => byte > 0x20 && (byte < 0x7f || byte > 0xa0) && byte !== 0xad
  return Array.from({ length: 256 }, (_, byte) => String.fromCharCode(isPrintable(byte) ? byte : spare++))
})()

const MOST_KNOWN_WORDS = 50_000
const LONGEST_KNOWN_WORD = 64

/** Gives nothing for any other kind of tokenizer. */
export function byteLevel(json: unknown): Tokenizer | undefined {
  const { data: file } = ByteLevelFile.safeParse(json)
  const rules = file && rulesOf(file.model)
  return rules && { encode: encoder(file, new Merges(rules)), decode: decoder(file) }
}

/** Gives nothing if a merge names a token that there is not. */
function rulesOf({ vocab, merges }: File["model"]): Int32Array | undefined {
  const rules = new Int32Array(3 * merges.length)
  merges.forEach((merge, rank) => {
    const [left = "", right = ""] = typeof merge === "string" ? merge.split(" ", 2) : merge
    rules[3 * rank] = vocab[left] ?? -1
    rules[3 * rank + 1] = vocab[right] ?? -1
    rules[3 * rank + 2] = vocab[left + right] ?? -1
  })
  return rules.includes(-1) ? undefined : rules
}

/** Apart, since no closure of the encoder may see the file: that would keep it alive. */
const byteIdsIn = (vocab: File["model"]["vocab"]) => CHARACTERS.map((character) => vocab[character])

function encoder(file: File, merges: Merges): Tokenizer["encode"] {
  const utf8 = new TextEncoder()
  const [words, isNormalized] = [wordsOf(file.pre_tokenizer), file.normalizer !== null]
  const added = new Map(file.added_tokens.map(({ content, id }) => [content, id]))
  const anyAdded = new RegExp(`(${anyOf(added.keys())})`)
  const byteIds = byteIdsIn(file.model.vocab)
  const wholeWords = file.model.ignore_merges ? file.model.vocab : undefined
  const known = new Map<string, ReadonlyArray<number>>()

  function learn(word: string): ReadonlyArray<number> {
    const bytes = [...utf8.encode(word)]
    const whole: unknown = wholeWords?.[bytes.map((byte) => CHARACTERS[byte]).join("")]
    // A byte that the vocabulary lacks is left out.
    const ids = typeof whole === "number" ? [whole] : merges.apply(bytes.flatMap((byte) => byteIds[byte] ?? []))
    if (known.size >= MOST_KNOWN_WORDS) known.clear()
    // A copy, since a part of a string keeps the whole of it alive.
    if (word.length <= LONGEST_KNOWN_WORD) known.set([...word].join(""), ids)
    return ids
  }

  return (text) => {
    const ids: Array<number> = []
    text.split(anyAdded).forEach((piece, at) => {
      if (at % 2 === 1) ids.push(added.get(piece) ?? -1)
      else if (piece !== "") {
        for (const word of words(isNormalized ? piece.normalize("NFC") : piece))
          for (const id of known.get(word) ?? learn(word)) ids.push(id)
      }
    })
    return ids
  }
}

/** The bytes of all tokens in one array, and where each id's begin. */
function bytesOf({ model: { vocab }, added_tokens }: File) {
  const utf8 = new TextEncoder()
  const byteOf = new Uint8Array(0x200)
  for (const [byte, character] of CHARACTERS.entries()) byteOf[character.charCodeAt(0)] = byte
  const spellings: Array<string> = []
  for (const spelling of Object.keys(vocab)) spellings[vocab[spelling] ?? 0] = spelling
  for (const { id, content } of added_tokens)
    spellings[id] = Array.from(utf8.encode(content), (byte) => CHARACTERS[byte]).join("")

  const all = spellings.join("")
  const starts = new Uint32Array(spellings.length + 1)
  for (let id = 0; id < spellings.length; id++) starts[id + 1] = (starts[id] ?? 0) + (spellings[id]?.length ?? 0)
  return { starts, bytes: new Uint8Array(all.length).map((_, at) => byteOf[all.charCodeAt(at)] ?? 0) }
}

function decoder(file: File): Tokenizer["decode"] {
  const utf8 = new TextDecoder("utf-8", { ignoreBOM: true })
  const { starts, bytes } = bytesOf(file)
  let scratch = new Uint8Array(1024)
  return (ids) => {
    let length = 0
    for (const id of ids) {
      // An id that stands for no token has no bytes.
      const end = starts[id + 1] ?? 0
      for (let at = starts[id] ?? end; at < end; at++) {
        if (length === scratch.length) scratch = doubled(scratch)
        scratch[length++] = bytes[at] ?? 0
      }
    }
    return utf8.decode(scratch.subarray(0, length))
  }
}

function doubled(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const larger = new Uint8Array(2 * bytes.length)
  larger.set(bytes)
  return larger
}
