/** Follows groups across callers, for trainers that demand a row for a fault: their mean is the one score that leaves it be. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { sum } from "../../training/advantages.ts"
import type { Submission } from "./protocol.ts"
import { remember } from "./recent.ts"

interface Tally {
  arrived: number
  readonly scores: Array<number | null>
  readonly mean: Deferred.Deferred<number | null>
}

export function makeGroups() {
  const tallies = new Map<string, Tally>()

  return ({ step, group, groupSize }: Submission) => {
    const key = `${step}:${group}`
    const tally = tallies.get(key) ?? remember(tallies, key, { arrived: 0, scores: [], mean: Deferred.makeUnsafe() })
    const place = tally.arrived++
    // Whoever comes next under this name begins another group.
    if (groupSize && tally.arrived >= groupSize) tallies.delete(key)
    return {
      place,
      end(score: number | null): void {
        if (!groupSize || tally.scores.push(score) < groupSize) return
        const scores = tally.scores.filter((each) => each !== null)
        const mean = scores.every((each) => each === scores[0]) ? (scores[0] ?? null) : sum(scores) / scores.length
        Deferred.doneUnsafe(tally.mean, Effect.succeed(mean))
      },
      /** Waits for all of them to end. */
      mean: groupSize ? Deferred.await(tally.mean) : Effect.succeed(null),
    }
  }
}
