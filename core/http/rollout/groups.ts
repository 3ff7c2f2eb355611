/**
 * Follows groups across callers: for terms that depend on the group, and for trainers that demand a row for a fault,
 * since the others' mean is the one score that leaves it be.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { RunFailed } from "../../errors.ts"
import { notify, PATIENCE_SECONDS } from "../../progress.ts"
import { makePeers, type Peers } from "../../rollout/peers.ts"
import { sum } from "../../sum.ts"
import { remember } from "../recent.ts"
import type { Submission } from "./protocol.ts"

interface Tally {
  arrived: number
  readonly scores: Array<number | null>
  readonly mean: Deferred.Deferred<number | null>
  peers?: Peers
}

export function makeGroups() {
  const tallies = new Map<string, Tally>()
  /** Of all groups: the episodes that were asked for, and those of them that need no more play. */
  let [asked, played] = [0, 0]

  return ({ step, group, groupSize }: Submission) => {
    const key = `${step}:${group}`
    const tally = tallies.get(key) ?? remember(tallies, key, { arrived: 0, scores: [], mean: Deferred.makeUnsafe() })
    const place = tally.arrived++
    // Whoever comes next under this name begins another group.
    if (groupSize && tally.arrived >= groupSize) tallies.delete(key)
    if (groupSize) tally.peers ??= makePeers(groupSize)
    const peer = groupSize ? tally.peers?.join(() => played++) : undefined
    asked++

    return {
      place,
      peer,
      end(score: number | null): void {
        if (peer) peer.leave()
        else played++
        if (!groupSize || tally.scores.push(score) < groupSize) return
        const scores = tally.scores.filter((each) => each !== null)
        const mean = scores.every((each) => each === scores[0]) ? (scores[0] ?? null) : sum(scores) / scores.length
        Deferred.doneUnsafe(tally.mean, Effect.succeed(mean))
      },
      /** Waits for all of them to end. */
      mean: groupSize ? Deferred.await(tally.mean) : Effect.succeed(null),
      /** Fails once some were never asked for, and the service has had nothing to play for `seconds`. */
      forsaken: Effect.fnUntraced(function* (term: string, seconds: number) {
        const tick = Math.min(seconds, PATIENCE_SECONDS)
        for (let idle = 0; ; ) {
          const [before, wasIdle] = [asked, asked === played]
          yield* Effect.sleep(tick * 1000)
          const missing = tally.peers?.missing() ?? 0
          idle = wasIdle && asked === before && missing > 0 ? idle + tick : 0
          const what = `"${term}" depends on the group ${group}, and ${missing} of its episodes have not been asked for`
          if (idle >= seconds) return yield* new RunFailed({ message: `${what} in ${idle} s. Ask for all at once.` })
          if (idle > 0 && place === 0) yield* notify(`Still waiting: ${what}.`)
        }
      }),
    }
  }
}
