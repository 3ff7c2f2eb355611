/** `wikiRL`: how near the answer of the last `stop` is to a reference, and half the mean format of the turns. */
import * as Effect from "effect/Effect"
import { editDistance } from "../../../core/problems.ts"
import { sum } from "../../../core/sum.ts"
import { spelt } from "../../../core/task/terms/conduct.ts"
import { blocksIn, FENCE } from "../../tools/blocks.ts"
import { referencesIn, rowScorer, said } from "./row-scorer.ts"

/** In characters. The comparison takes more than linear time. */
const LONGEST = 500

/** How many characters Ratcliff and Obershelp's matching pairs up: the first longest common run, then each side of it. */
function paired(a: string, b: string): number {
  let [size, endA, endB] = [0, 0, 0]
  let previous = new Uint16Array(b.length + 1)
  for (let i = 1; i <= a.length; i++) {
    const runs = new Uint16Array(b.length + 1)
    for (let j = 1; j <= b.length; j++) {
      const run = a[i - 1] === b[j - 1] ? (previous[j - 1] ?? 0) + 1 : 0
      runs[j] = run
      if (run > size) [size, endA, endB] = [run, i, j]
    }
    previous = runs
  }
  if (size === 0) return 0
  return size + paired(a.slice(0, endA - size), b.slice(0, endB - size)) + paired(a.slice(endA), b.slice(endB))
}

/** Near NLTK's `word_tokenize`, which takes "didn't" for "did" and "n't". */
const WORD =
  /n't\b|'(?:s|m|d|ll|re|ve)\b|[\p{L}\p{N}]+(?:[-./][\p{L}\p{N}]+|[,:]\d+|'(?!(?:s|m|d|ll|re|ve)\b)\p{L}+)*|\S/gu

const wordsIn = (text: string) => new Set(text.replace(/n't\b|(?<=\bcan)not\b/g, " $&").match(WORD))

function unquoted(text: string): string {
  const plain = text.trim().toLowerCase()
  return /^(['"]).*\1$/s.test(plain) ? plain.slice(1, -1) : plain
}

function nearness(reference: string, given: string): number {
  if (given === "" || reference === "") return 0
  if (given === reference) return 1
  const longest = Math.max(reference.length, given.length)
  if (longest > LONGEST) return 0
  const [wanted, words] = [wordsIn(reference), wordsIn(given)]
  const f1 = (2 * wanted.intersection(words).size) / Math.max(1, wanted.size + words.size)
  return Math.max(0, (0.7 * paired(reference, given) - 0.1 * editDistance(reference, given)) / longest + 0.3 * f1)
}

/** 0.5 for a thought, 0.1 if it comes first, 0.2 for a fenced action after it, and 0.2 if that is all. */
function formatOf(turn: string): number {
  if (!turn.includes("<think>") || !turn.includes("</think>")) return 0
  const rest = turn.slice(turn.indexOf("</think>") + "</think>".length).trim()
  const [action] = blocksIn(rest, /```/, FENCE)
  const forAction = action === undefined ? 0 : rest === FENCE + action.trim() + FENCE ? 4 : 2
  return (5 + Number(turn.trimStart().startsWith("<think>")) + forAction) / 10
}

export const wikiRL = rowScorer("wikiRL", {}, (_, { truth }) => {
  const references = referencesIn(truth)
  return {
    judge: (work) =>
      Effect.sync(() => {
        const given = blocksIn(said(work), /```stop\s*\[/, `]${FENCE}`).at(-1)
        if (given === undefined) return { score: 0, reason: "there is no stop action" }
        const score = Math.max(...references.map((each) => nearness(unquoted(each), unquoted(given))))
        return { score, reason: `${JSON.stringify(given)} against ${JSON.stringify(references)}` }
      }),
    terms({ turns }) {
      const format = sum(turns.map((turn) => formatOf(spelt(turn)))) / Math.max(1, turns.length)
      return [{ term: "format_score", amount: format / 2, reason: `its turns' mean format is ${format.toFixed(2)}` }]
    },
  }
})
