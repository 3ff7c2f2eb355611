/** Cuts text into the words within which a byte-level tokenizer merges. */
import { SplitPreTokenizer } from "@huggingface/tokenizers"
import * as z from "zod"

const Cut = z.union([
  z.object({ type: z.literal("Digits"), individual_digits: z.boolean() }),
  z
    .object({
      type: z.literal("Split"),
      pattern: z.object({ Regex: z.string() }),
      behavior: z.enum(["Isolated", "Removed"]),
      invert: z.boolean(),
    })
    .refine(({ behavior, invert }) => invert === (behavior === "Removed")),
])

const ByteLevel = z.object({
  type: z.literal("ByteLevel"),
  add_prefix_space: z.literal(false),
  use_regex: z.boolean().default(true),
})

/** The `pre_tokenizer` of a `tokenizer.json`, if it is some cuts and then `ByteLevel`. */
export const Cuts = z
  .union([z.object({ type: z.literal("Sequence"), pretokenizers: z.array(z.unknown()) }), ByteLevel])
  .transform((given) => ("pretokenizers" in given ? given.pretokenizers : [given]))
  .transform((steps) => ({ cuts: steps.slice(0, -1), last: steps.at(-1) }))
  .pipe(z.object({ cuts: z.array(Cut), last: ByteLevel }))

/** What `use_regex` stands for. */
const GPT2 = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

type Cutter = (text: string) => ReadonlyArray<string>

/** The library rewrites the pattern from Oniguruma's dialect. */
function cutterOf(Regex: string, invert = false): Cutter {
  const split = new SplitPreTokenizer({ type: "Split", pattern: { Regex }, behavior: "Isolated", invert })
  const { pattern } = split
  return (text) => {
    // Most patterns leave nothing between their matches, and `match` is far faster than finding where each is.
    const words = (pattern && text.match(pattern)) ?? []
    const covered = words.reduce((sum, word) => sum + word.length, 0)
    return covered === text.length ? words : split.pre_tokenize_text(text)
  }
}

/** `Digits` cuts only at 0 to 9, unlike Rust's: transformers leaves that step out of SmolLM2's, and so keeps " ٣" whole. */
export function wordsOf({ cuts, last }: z.output<typeof Cuts>): Cutter {
  const [first = (text: string) => [text], ...others] = [
    ...cuts.map((cut) =>
      cut.type === "Split"
        ? cutterOf(cut.pattern.Regex, cut.invert)
        : cutterOf(`[^0-9]+|[0-9]${cut.individual_digits ? "" : "+"}`),
    ),
    ...(last.use_regex ? [cutterOf(GPT2)] : []),
  ]
  return (text) => others.reduce((words, cut) => words.flatMap(cut), first(text))
}
