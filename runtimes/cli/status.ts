/** The live progress line: what events add up to, and how that reads. It does no I/O. */

import type { ProgressEvent, Stage } from "../../core/progress.ts"
import { sum } from "../../core/sum.ts"
import { showDuration, showInterval, showUsage } from "./report.ts"

const RATE_WINDOW_SECONDS = 30
const DETAIL_CHARACTERS = 100

export class Status {
  #phase = "starting"
  #detail = ""
  #stages: Readonly<Record<Stage, number>> | undefined
  #rewards = { total: 0, count: 0, stale: false }
  /** By the second in which they were sampled. */
  readonly #tokens = new Map<number, number>()
  #work: { readonly since: number; readonly total: number } | undefined
  #done = 0

  /** Gives a line to keep, if the event is worth one. Times are in seconds. */
  take(event: ProgressEvent, now: number): string | undefined {
    switch (event.type) {
      case "notice":
        return event.message
      case "warmStart":
        return `warm start ${event.step}/${event.steps}: loss ${event.loss.toFixed(3)} on solutions`
      case "step":
        return `step ${event.step}/${event.steps}: reward ${event.reward?.toFixed(2) ?? "none"} | ${showUsage(event)}`
      case "heldOut":
        return `held-out at step ${event.step}: ${showInterval(event)}`
      case "phase":
        this.#phase = event.name
        this.#detail = ""
        this.#rewards.stale = true
        if (event.total && event.total !== this.#work?.total) {
          this.#work = { since: now, total: event.total }
          this.#done = 0
        }
        break
      case "detail":
        this.#detail = event.text.slice(0, DETAIL_CHARACTERS)
        break
      case "stages":
        this.#stages = event.episodes
        break
      case "tokens":
        this.#addTokens(event.count, now)
        break
      case "episode":
        this.#done++
        this.#addReward(event.reward)
    }
    return undefined
  }

  line(now: number): string {
    this.#forgetOldTokens(now)
    if (this.#detail || !this.#work) return [this.#phase, this.#detail].filter(Boolean).join(": ")
    const { acquire = 0, run = 0, evaluate = 0 } = this.#stages ?? {}
    const { total, count } = this.#rewards
    const elapsed = now - this.#work.since
    const tokens = sum([...this.#tokens.values()])
    const left = (elapsed / this.#done) * (this.#work.total - this.#done)
    return [
      this.#phase,
      `reward ${count > 0 ? (total / count).toFixed(2) : "-"}`,
      `acquire ${acquire} run ${run} evaluate ${evaluate}`,
      `${Math.round(tokens / Math.max(1, Math.min(elapsed, RATE_WINDOW_SECONDS)))} tokens/s`,
      `${this.#done > 0 && left >= 0 ? showDuration(left) : "?"} left`,
    ].join(" | ")
  }

  /** It forgets too, since a server asks for no line once it has printed its address. */
  #addTokens(count: number, now: number): void {
    const second = Math.ceil(now)
    if (!this.#tokens.has(second)) this.#forgetOldTokens(now)
    this.#tokens.set(second, (this.#tokens.get(second) ?? 0) + count)
  }

  #forgetOldTokens(now: number): void {
    for (const second of this.#tokens.keys()) if (second <= now - RATE_WINDOW_SECONDS) this.#tokens.delete(second)
  }

  /** The last phase's mean stays on show until this one has a reward of its own. */
  #addReward(reward: number | null): void {
    if (reward === null) return
    const { total, count } = this.#rewards.stale ? { total: 0, count: 0 } : this.#rewards
    this.#rewards = { total: total + reward, count: count + 1, stale: false }
  }
}
