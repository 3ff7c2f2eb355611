/** The bounded stages that an episode passes through, and a watch on who is waiting for what. */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { notify, PATIENCE_SECONDS, Progress, type Stage } from "../progress.ts"

export type StageLimits = Readonly<Record<Stage, number>>

const DEFAULT_WAIT: Readonly<Record<Stage, string>> = {
  acquire: "an environment",
  run: "the engine",
  evaluate: "an evaluator",
}

export const makeStages = Effect.fnUntraced(function* (limits: StageLimits) {
  const progress = yield* Progress
  const permits = {
    acquire: yield* Semaphore.make(limits.acquire),
    run: yield* Semaphore.make(limits.run),
    evaluate: yield* Semaphore.make(limits.evaluate),
  }
  const episodes = { acquire: 0, run: 0, evaluate: 0 }
  const waits = new Map<object, string>()
  let moves = 0

  function count(stage: Stage, change: number): void {
    episodes[stage] += change
    moves++
    progress({ type: "stages", episodes: { ...episodes } })
  }

  yield* Effect.forkScoped(
    Effect.gen(function* () {
      for (let seen = -1, still = 0; ; seen = moves) {
        yield* Effect.sleep(PATIENCE_SECONDS * 500)
        still = seen === moves && waits.size > 0 ? still + PATIENCE_SECONDS / 2 : 0
        if (still > 0 && still % PATIENCE_SECONDS === 0) yield* notify(describeStall(still, [...waits.values()]))
      }
    }),
  )

  /** Runs `work` under one of the stage's permits. `work` may say more exactly what it waits for. */
  return <A, E, R>(stage: Stage, work: (onWait: (what: string) => void) => Effect.Effect<A, E, R>) =>
    Effect.suspend(() => {
      const ticket = {}
      const onWait = (what: string) => {
        moves++
        waits.set(ticket, what)
      }
      onWait(`a place in the ${stage} stage`)
      count(stage, 1)
      const admitted = Effect.suspend(() => {
        onWait(DEFAULT_WAIT[stage])
        return work(onWait)
      })
      const leave = Effect.sync(() => {
        waits.delete(ticket)
        count(stage, -1)
      })
      return Effect.ensuring(permits[stage].withPermit(admitted), leave)
    })
})

export type InStage = Effect.Success<ReturnType<typeof makeStages>>

function describeStall(seconds: number, waits: ReadonlyArray<string>): string {
  const parts = [...Map.groupBy(waits, (what) => what)].map(
    ([what, { length }]) => `${length} ${length === 1 ? "episode waits" : "episodes wait"} for ${what}`,
  )
  return `Nothing has moved for ${seconds} s: ${parts.join("; ")}.`
}
