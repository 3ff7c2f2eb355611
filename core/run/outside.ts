/**
 * The logs of a run whose steps another program takes. Its episodes say which step they are for, and nothing else is
 * known of it: a step is over when its episodes have ended and a later one has begun.
 */
import * as Effect from "effect/Effect"
import type { Episode } from "../episode/episode.ts"
import type { RunFailed } from "../errors.ts"
import { notify, report } from "../progress.ts"
import type { Request } from "../rollout/request.ts"
import type { Rollout } from "../rollout/rollout.ts"
import { usageBetween } from "../rollout/usage.ts"
import { sum } from "../sum.ts"
import type { Split, Task } from "../task/task.ts"
import { allEqual } from "../training/advantages.ts"
import { sampledTokens } from "../training/batch.ts"
import { Past } from "./past.ts"
import { RunStore } from "./run-store.ts"
import { count, countRetry, Scores } from "./summary.ts"

/** Orders a run's episodes: those held out at a step come after those that it trains on. */
export const momentOf = (step: number, split: Split): number => step + (split === "heldOut" ? 0.5 : 0)

/** Keeps what came before the moment that the trainer goes on from. */
export class PastBefore extends Past {
  override readonly keeps: Past["keeps"]
  lastStep = 0

  constructor(moment: number) {
    super()
    const ifBefore = (at: number, take: () => unknown) => {
      if (at < moment) take()
      return at < moment
    }
    this.keeps = {
      toolsets: () => true,
      "warm-start": () => true,
      "held-out": (score) => ifBefore(momentOf(score.step, "heldOut"), () => this.heldOut.push(score)),
      steps: ({ step, trainedOn }) =>
        ifBefore(step, () => {
          this.lastStep = step
          if (trainedOn > 0) this.updates++
        }),
      retries: ({ step, by }) => ifBefore(step, () => (this.counts = countRetry(this.counts, by))),
      episodes: (each) => ifBefore(momentOf(each.step, each.split), () => (this.counts = count(this.counts, each))),
    }
  }
}

class Round {
  readonly scores = new Scores()
  readonly tasks = new Map<string, Task>()
  readonly groups = new Map<string, Array<number>>()
  open = 0
  asked = 0
  ended = 0
  faults = 0
  tokens = 0

  add(episode: Episode): void {
    const { reward, group, fault } = episode
    this.ended++
    if (fault) this.faults++
    if (reward === null) return
    this.scores.add(episode)
    this.groups.set(group, [...(this.groups.get(group) ?? []), reward])
    this.tokens += sampledTokens([episode])
  }
}

export const followSteps = Effect.fnUntraced(function* (rollout: Rollout) {
  const store = yield* RunStore
  const rounds = new Map<number, Round>()
  let [latest, closed] = [-1, -1]
  let since = rollout.read()

  const close = Effect.fnUntraced(function* (moment: number, { scores, tasks, groups, faults, tokens }: Round) {
    const step = Math.floor(moment)
    if (moment === momentOf(step, "heldOut")) {
      const score = scores.of(tasks.values())
      if (!score) return
      yield* store.append("held-out", { step, ...score })
      return yield* report({ type: "heldOut", step, ...score })
    }
    const rewards = [...groups.values()].flat()
    const reward = rewards.length > 0 ? sum(rewards) / rewards.length : null
    const trainedOn = [...groups.values()].filter((group) => !allEqual(group)).flat().length
    const now = rollout.read()
    const usage = usageBetween(since, now)
    since = now
    yield* store.append("steps", { step, reward, faults, trainedOn, sampledTokens: tokens, ...usage })
    yield* notify(
      `step ${step}: reward ${reward?.toFixed(2) ?? "none"} in ${rewards.length} episodes, ${faults} faults`,
    )
  })

  const closeBefore = Effect.fnUntraced(function* (end: number) {
    for (const [moment, round] of [...rounds].sort(([a], [b]) => a - b)) {
      if (moment >= end || (round.open > 0 && end <= latest)) return
      if (!rounds.delete(moment)) continue
      closed = Math.max(closed, moment)
      yield* close(moment, round)
    }
  })

  return {
    play: Effect.fnUntraced(function* (request: Request): Effect.fn.Return<Episode, RunFailed> {
      const moment = momentOf(request.step, request.task.split)
      const round = rounds.get(moment) ?? new Round()
      // One that comes after its step is in the logs is stored, and in no step's figures.
      if (moment > closed) rounds.set(moment, round)
      latest = Math.max(latest, moment)
      round.tasks.set(request.task.id, request.task)
      round.open++
      round.asked++
      const played = Effect.andThen(closeBefore(latest), rollout.play(request))
      const episode = yield* Effect.ensuring(
        played,
        Effect.sync(() => round.open--),
      )
      round.add(episode)
      return episode
    }),
    /** Call it when the trainer has ended. A step past `steps` that was only begun was never taken. */
    finish: (steps: number) =>
      Effect.suspend(() => {
        for (const [moment, { asked, ended }] of rounds) if (ended < asked && moment >= steps + 1) rounds.delete(moment)
        return closeBefore(Number.POSITIVE_INFINITY)
      }),
  }
})
