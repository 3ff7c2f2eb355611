/** Where a rollout's time went between two readings, and what held it back. */
import * as Record from "effect/Record"
import type { Reading } from "./level.ts"

/** `environment`, `weights` and the queues are waits before work. `engine` and `tools` are parts of `run`. */
export type Place =
  | "environment"
  | "acquireQueue"
  | "acquire"
  | "weights"
  | "runQueue"
  | "run"
  | "engine"
  | "tools"
  | "evaluateQueue"
  | "evaluate"

/** What can be full. For `memory` and `environments`, that is while they cap the episodes under way. */
export type Scarce = "engine" | "cpu" | "memory" | "environments"

/** Totals since the rollout began. */
export interface Readings {
  readonly seconds: number
  readonly tokens: number
  readonly attempts: number
  readonly failedStarts: number
  readonly places: Readonly<Record<Place, Reading>>
  /** For how many seconds each was full. */
  readonly full: Readonly<Record<Scarce, number>>
}

export type Resource = Scarce | "acquire" | "run" | "tools" | "evaluate" | "trainer"

export interface Usage {
  readonly seconds: number
  readonly engine: {
    /** The share of the time in which it had a request. */
    readonly busy: number
    /** How many it had, on average. */
    readonly requests: number
    readonly tokensPerSecond: number
  }
  /** An episode's mean seconds in each. */
  readonly stageSeconds: Readonly<Record<"queued" | "acquire" | "engine" | "tools" | "evaluate", number>>
  readonly limitedBy: Resource
}

export function between(earlier: Readings, later: Readings, place: Place): Reading {
  const [from, to] = [earlier.places[place], later.places[place]]
  return Record.map(to, (total, key) => total - from[key])
}

/** `waited` is how much of that time the trainer had no batch. */
export function usageBetween(earlier: Readings, later: Readings, waited = later.seconds - earlier.seconds): Usage {
  const seconds = later.seconds - earlier.seconds
  const per = (amount: number, total: number) => (total > 0 ? amount / total : 0)
  const at = (place: Place) => between(earlier, later, place)
  const mean = (...places: Array<Place>) =>
    places.reduce((sum, place) => sum + per(at(place).seconds, later.attempts - earlier.attempts), 0)
  const stageSeconds = {
    queued: mean("environment", "acquireQueue", "runQueue", "evaluateQueue"),
    acquire: mean("acquire"),
    engine: mean("engine"),
    tools: mean("tools"),
    evaluate: mean("evaluate"),
  }

  function limitedBy(): Resource {
    const active = at("run").occupied
    if (active > 0 ? seconds - waited > Math.max(waited, active * 0.9) : waited < seconds / 2) return "trainer"
    const wasFull = (scarce: Scarce) => later.full[scarce] - earlier.full[scarce] > active / 2
    if (wasFull("engine")) return "engine"
    const longest = (["engine", "tools", "acquire", "evaluate"] as const).reduce((a, b) =>
      stageSeconds[b] > stageSeconds[a] ? b : a,
    )
    // An engine on the job's own CPU fills it.
    if (wasFull("cpu")) return longest === "engine" ? "engine" : "cpu"
    const queued = (["evaluate", "run", "acquire"] as const).find(
      (stage) => at(`${stage}Queue`).occupied > Math.max(active, at(stage).occupied) * 0.75,
    )
    return queued ?? (["memory", "environments"] as const).find(wasFull) ?? longest
  }

  const engine = {
    busy: per(at("engine").occupied, seconds),
    requests: per(at("engine").seconds, seconds),
    tokensPerSecond: per(later.tokens - earlier.tokens, seconds),
  }
  return { seconds, engine, stageSeconds, limitedBy: limitedBy() }
}
