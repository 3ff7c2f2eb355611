/** What a caller asks of the rollout: one episode. */
import type { Lease } from "../environment/lease.ts"
import type { ChatEngine, Sampling, TokenEngine } from "../episode/engine.ts"
import { deriveSeed } from "../random.ts"
import type { Task } from "../task/task.ts"

export interface Request {
  readonly id: string
  readonly task: Task
  readonly group: string
  readonly step: number
  readonly seed: number
  readonly sampling: Sampling
  /** Picks each attempt's engine, in place of the `Engine` service. */
  readonly engine?: (lease: Lease) => TokenEngine | ChatEngine
}

export interface Round {
  readonly seed: number
  readonly step: number
  /** Episodes a task. */
  readonly samples: number
  readonly sampling: Sampling
}

/** A group for each task. A task that is listed twice gets two groups, with seeds of their own. */
export function* requestsFor(tasks: Iterable<Task>, { seed, step, samples, sampling }: Round): Generator<Request> {
  const seen = new Map<string, number>()
  for (const task of tasks) {
    const repeat = seen.get(task.id) ?? 0
    seen.set(task.id, repeat + 1)
    const group = `${step}:${task.id}${repeat > 0 ? `+${repeat}` : ""}`
    for (let sample = 0; sample < samples; sample++) {
      const id = `${group}:${sample}`
      yield { id, task, group, step, sampling, seed: deriveSeed(seed, id) }
    }
  }
}
