/** Tells whether a server really has the trainer's weights, from what the two make of one prompt. */
import { isDeepStrictEqual } from "node:util"
import { sum } from "../../../core/sum.ts"
import { MOST_LOGPROB_GAP } from "../../../core/training/update.ts"

/** The server's greedy tokens, and each side's log-probabilities of them. */
interface Probe {
  readonly ids: ReadonlyArray<number>
  readonly server: ReadonlyArray<number>
  readonly trainer: ReadonlyArray<number>
}

export const PROBE_TOKENS = 24

/** No weights that move the trainer's log-probabilities this much leave the server's as they were to the last bit. */
const MOVED = 1e-3

/** A probe that ends early is judged as if the rest agreed, since one token's rounding can be large. */
const gap = (a: ReadonlyArray<number>, b: ReadonlyArray<number>) =>
  sum(a.map((value, at) => Math.abs(value - (b[at] ?? Number.NaN)))) / PROBE_TOKENS

/** Gives why a server fails, if it does. One step may move less than rounding does, so the gap alone cannot tell. */
export function makeJudge(): (probe: Probe) => string | undefined {
  let lastChange: Probe | undefined
  return (probe) => {
    const { ids, server, trainer } = probe
    if (ids.length === 0 || server.some(Number.isNaN)) return "it gave no tokens with log-probabilities to check"
    if (!lastChange || !isDeepStrictEqual([ids, server], [lastChange.ids, lastChange.server])) lastChange = probe
    if (gap(trainer, lastChange.trainer) > MOVED) return "it reported success, but samples just as it did before"
    const apart = gap(server, trainer)
    if (apart <= MOST_LOGPROB_GAP) return undefined
    return `its log-probabilities are ${apart.toFixed(2)} a token from the trainer's. Does it serve --model, unquantised?`
  }
}
