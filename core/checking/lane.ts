/** Plays scripts on a small pool of its own, so that each episode gets the environment that the one before it left. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Environment } from "../environment/environment.ts"
import type { Lease } from "../environment/lease.ts"
import { Pool } from "../environment/pool.ts"
import { Engine } from "../episode/engine.ts"
import type { Episode } from "../episode/episode.ts"
import type { Message } from "../episode/messages.ts"
import { SILENCE, type Step, stepsEngine } from "../episode/solution.ts"
import { makeRollout } from "../rollout/rollout.ts"
import type { Task } from "../task/task.ts"

/** Gives the step of each turn, counted from 1. */
export type Script = (lease: Lease, turn: number, messages: ReadonlyArray<Message>) => Effect.Effect<Step>

export interface Policy {
  /** Its name in a report. */
  readonly what: string
  readonly script: Script
  readonly mustPass?: boolean
}

export interface Played extends Episode {
  /** Whether an earlier episode had its environment. */
  readonly reused: boolean
}

/** Nothing is sampled. */
const sampling = { temperature: 1, topP: 1, maxTokens: Number.MAX_SAFE_INTEGER }

export const openLane = Effect.fnUntraced(function* (environments: number, retries: number) {
  const pool = yield* Layer.build(Pool.layer(environments))
  const unused = stepsEngine(() => Effect.succeed(SILENCE))
  const stages = { acquire: environments, run: environments, evaluate: environments }
  const rollout = yield* Effect.provideContext(
    makeRollout({ stages, faults: { retries, window: 0 } }),
    Context.add(pool, Engine, unused),
  )
  const seen = new WeakSet<Environment>()
  /** That of the latest episode, which `playInNew` spoils. */
  let last: Environment | undefined
  let count = 0

  const play = Effect.fnUntraced(function* (task: Task, script: Script) {
    let reused = false
    function engine(lease: Lease) {
      last = lease.environment
      reused = seen.has(last)
      seen.add(last)
      return stepsEngine((turn, messages) => script(lease, turn, messages))
    }
    const id = `${task.id}:${count++}`
    const episode = yield* rollout.play({ id, task, group: id, step: 0, seed: 0, sampling, engine })
    return { ...episode, reused } satisfies Played
  })

  return {
    environments,
    play,
    playInNew: (task: Task, script: Script) =>
      Effect.suspend(() => {
        last?.spoil()
        return play(task, script)
      }),
  }
})

export type Lane = Effect.Success<ReturnType<typeof openLane>>
