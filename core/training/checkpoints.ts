/** Decides when a run's state is saved. It is also saved when the run stops early, if the trainer still can. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { notify, waitingFor } from "../progress.ts"
import type { Checkpoint } from "../run/record.ts"
import { RunStore } from "../run/run-store.ts"
import type { Settings } from "../run/settings.ts"
import { traced } from "../tracing.ts"
import { Trainer } from "./trainer.ts"

/** With no setting, saving takes at most this share of the time. */
const MOST_SHARE = 0.05
/** Slurm's default is to kill 30 s after its SIGTERM. */
const LAST_CHANCE = "20 seconds"

export const makeCheckpoints = Effect.fnUntraced(function* ({ seed, steps, checkpointEvery }: Settings) {
  const [trainer, store] = [yield* Trainer, yield* RunStore]
  const began = (yield* Clock.currentTimeMillis) - (store.past.checkpoint?.seconds ?? 0) * 1000
  const seconds = Effect.map(Clock.currentTimeMillis, (now) => (now - began) / 1000)
  let saved = store.past.checkpoint?.step
  let latest: Checkpoint | undefined
  let due = 0

  const save = Effect.fnUntraced(function* (checkpoint: Checkpoint) {
    const start = yield* seconds
    yield* store.commit(checkpoint, (folder) => trainer.checkpoint(folder, checkpoint.step))
    saved = checkpoint.step
    due = start + ((yield* seconds) - start) / MOST_SHARE
  })

  yield* Effect.addFinalizer(
    Effect.fnUntraced(function* (exit) {
      if (Exit.isSuccess(exit)) return
      if (latest && latest.step !== saved) {
        yield* save(latest).pipe(Effect.interruptible, Effect.timeout(LAST_CHANCE), Effect.ignore)
      }
      if (saved !== undefined) yield* notify(`To go on from step ${saved}, add --resume --out ${store.folder}`)
    }),
  )

  return {
    /** Of all the run's sittings, less what was played twice. */
    seconds,
    /** Call it once the step is in the logs. `position` is how many rows it and those before it drew. */
    reach: Effect.fnUntraced(function* (step: number, position: number) {
      latest = { step, position, seed, seconds: yield* seconds }
      const isDue = checkpointEvery ? step % checkpointEvery === 0 : latest.seconds >= due
      if (isDue || step === steps) yield* traced("checkpoint", { step }, save(latest)).pipe(waitingFor("a checkpoint"))
    }),
  }
})
