/** What a caller asks of the rollout: one episode. */
import type * as Effect from "effect/Effect"
import type { Lease } from "../environment/lease.ts"
import type { Meter } from "../episode/agent-loop.ts"
import type { ChatEngine, Sampling, TokenEngine } from "../episode/engine.ts"
import type { Transcript } from "../episode/transcript.ts"
import { deriveSeed } from "../random.ts"
import type { Task } from "../task/task.ts"
import type { Peer } from "./peers.ts"

/** Someone who is shown an episode as it goes. */
export interface Onlooker {
  /** Is given each attempt's transcript while that is empty, and looks at it again in the waits of the meter that it gives. */
  follow(transcript: Transcript, meter: Meter): Meter
  /** What has been passed on cannot be taken back, so no other attempt follows it. */
  hasPassedOn(): boolean
  /** Hears of each call that may have changed a shared server, before it is sent. */
  onSharedEffect(): void
}

export interface Request {
  readonly id: string
  readonly task: Task
  readonly group: string
  readonly step: number
  readonly seed: number
  readonly sampling: Sampling
  /** The most tokens after the prompt, and in all, where these are fewer than the task and the engine allow. */
  readonly tokens?: number
  readonly contextLength?: number
  /** When this completes first, the episode ends where it is. */
  readonly cancelled?: Effect.Effect<unknown>
  /** Picks each attempt's engine, in place of the `Engine` service. */
  readonly engine?: (lease: Lease) => TokenEngine | ChatEngine
  /** The episode gets its environment, and then waits for this. It must not depend on an episode that has none yet. */
  readonly notBefore?: Effect.Effect<void>
  /** In every queue, the lowest goes first. By default it is the step. */
  readonly rank?: number
  /** Without it, terms that depend on the group stay out of the reward. All its peers must be asked for at once. */
  readonly peer?: Peer | undefined
  /** Its task may be broken, so another fault is no sign that all is. */
  readonly faultedBefore?: boolean
  /** The episode is played for this onlooker alone: no evaluator runs, its reward is `null`, and it is not recorded. */
  readonly onlooker?: Onlooker
}

export interface Round {
  readonly seed: number
  readonly step: number
  /** Episodes a task. */
  readonly samples: number
  readonly sampling: Sampling
}

/** A group for each task. A task that is listed twice gets two groups, with seeds of their own. */
export function* requestsFor(tasks: Iterable<Task>, round: Round): Generator<Request> {
  for (const [task, mark] of marked(tasks)) yield* groupOf(task, round, mark)
}

export function* marked(tasks: Iterable<Task>): Generator<readonly [Task, string]> {
  const seen = new Map<string, number>()
  for (const task of tasks) {
    const repeat = seen.get(task.id) ?? 0
    seen.set(task.id, repeat + 1)
    yield [task, repeat > 0 ? `+${repeat}` : ""]
  }
}

/** `mark` tells it from the step's other groups of this task. */
export function* groupOf(task: Task, { seed, step, samples, sampling }: Round, mark: string): Generator<Request> {
  const group = `${step}:${task.id}${mark}`
  for (let sample = 0; sample < samples; sample++) {
    const id = `${group}:${sample}`
    yield { id, task, group, step, sampling, seed: deriveSeed(seed, id) }
  }
}
