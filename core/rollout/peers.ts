/**
 * Gives the terms that depend on the group, once all of it has ended. An episode waits for that with no environment and
 * no place in any stage, so it keeps nothing from the rest. The result does not depend on the order that they end in.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Episode, GroupTerm, Term } from "../episode/episode.ts"

type Scored = Pick<Episode, "reward" | "terms" | "groupTerms">

/** One episode's place in its group. Only the first of its calls counts. */
export interface Peer {
  /** Waits only if the episode has such terms. */
  settle<A extends Scored>(episode: A): Effect.Effect<Omit<A, "groupTerms">>
  /** For one that has no reward, and so is in no share. */
  leave(): void
}

/** `alike` is the same term in each of the group's scored episodes, this one included. */
function settled({ term, factor, share, clipped }: GroupTerm, alike: ReadonlyArray<GroupTerm>): Term {
  const users = alike.filter(({ usedTool }) => usedTool).length
  const gap = share - users / alike.length
  const amount = factor * (clipped ? Math.max(0, gap) : gap)
  return { term, amount: amount + 0, reason: `${users} of the group's ${alike.length} scored episodes used a tool` }
}

/** An episode's reward and terms with those that depend on its group, of which `all` has each episode's. */
export function inGroup(
  reward: number,
  terms: ReadonlyArray<Term>,
  groupTerms: ReadonlyArray<GroupTerm>,
  all: ReadonlyArray<ReadonlyArray<GroupTerm>>,
) {
  const alike = (at: number) => all.flatMap((each) => each[at] ?? [])
  const more = groupTerms.map((term, at) => settled(term, alike(at)))
  return { reward: more.reduce((sum, { amount }) => sum + amount, reward), terms: [...terms, ...more] }
}

export function makePeers(size: number) {
  const ended: Array<ReadonlyArray<GroupTerm>> = []
  const whole = Deferred.makeUnsafe<void>()
  let joined = 0

  function join(onEnd?: () => void): Peer {
    joined++
    let hasEnded = false
    function end(terms: ReadonlyArray<GroupTerm> = []): void {
      if (hasEnded) return
      hasEnded = true
      onEnd?.()
      if (ended.push(terms) === size) Deferred.doneUnsafe(whole, Effect.void)
    }
    return {
      leave: () => end(),
      settle: Effect.fnUntraced(function* ({ groupTerms = [], ...episode }) {
        end(groupTerms)
        if (groupTerms.length === 0 || episode.reward === null) return episode
        yield* Deferred.await(whole)
        return { ...episode, ...inGroup(episode.reward, episode.terms ?? [], groupTerms, ended) }
      }),
    }
  }
  return { join, missing: () => size - joined }
}

export type Peers = ReturnType<typeof makePeers>
