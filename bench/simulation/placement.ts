/** The real training loop on a simulated engine and trainer, which share a number of GPUs. */
import * as Effect from "effect/Effect"
import { Pool } from "../../core/environment/pool.ts"
import { Progress } from "../../core/progress.ts"
import { Past } from "../../core/run/past.ts"
import type { StepRecord } from "../../core/run/record.ts"
import { RunStore } from "../../core/run/run-store.ts"
import { Settings } from "../../core/run/settings.ts"
import { sum } from "../../core/sum.ts"
import { makeTasks } from "../../core/task/task.ts"
import { train } from "../../core/training/train.ts"
import { Trainer } from "../../core/training/trainer.ts"
import { onVirtualTime } from "./clock.ts"
import { hardware } from "./workloads.ts"
import { type Costs, makeWorld, sampling } from "./world.ts"

export const GPUS = 8
const SLOTS_A_GPU = hardware.slots / GPUS
/** An update takes this long for each episode, divided among the trainer's GPUs. */
const GPU_SECONDS = 3
const HANDOVER_SECONDS = 2
const [STEPS, FIRST_COUNTED] = [10, 4]

const nothing = () => Effect.void

/** With `engineGpus` the placement is `async`. Without, both sides have all the GPUs in turn. */
export const measurePlacement = (costs: Costs, engineGpus?: number) =>
  Effect.gen(function* () {
    const world = yield* makeWorld({ ...hardware, slots: SLOTS_A_GPU * (engineGpus ?? GPUS) }, () => costs)
    const placement = engineGpus ? "async" : "colocated"
    const settings = Settings.parse({ placement, steps: STEPS + 2, groups: 16, sampling })
    const updateSeconds = (settings.groups * settings.groupSize * GPU_SECONDS) / (GPUS - (engineGpus ?? 0))
    const update = { loss: 0, gradientNorm: 0, clippedShare: 0, truncatedShare: 0 }
    const trainer = Trainer.of({
      imitate: () => Effect.succeed(update),
      reinforce: () => Effect.as(Effect.sleep(updateSeconds * 1000), update),
      publish: (version) =>
        Effect.delay(
          Effect.sync(() => Object.assign(world.state, { version })),
          engineGpus ? HANDOVER_SECONDS * 1000 : 0,
        ),
      checkpoint: nothing,
      restore: nothing,
      save: nothing,
    })
    const store = { folder: "", modelFolder: "", past: new Past(), append: nothing, commit: nothing, finish: nothing }
    const steps: Array<StepRecord> = []
    yield* train(yield* makeTasks(world.task), settings).pipe(
      Effect.provide(Pool.layer()),
      Effect.provideContext(world.services),
      Effect.provideService(Trainer, trainer),
      Effect.provideService(RunStore, store),
      Effect.provideService(Progress, (event) => event.type === "step" && steps.push(event)),
    )
    // The first steps fill the pipeline, and the last have no rollout beside them.
    const counted = steps.slice(FIRST_COUNTED - 1, STEPS)
    const seconds = sum(counted.map((step) => step.seconds))
    const busy = sum(counted.map((step) => step.engine.busy * step.seconds)) / seconds
    return { stepsAnHour: (3600 * counted.length) / seconds, busy }
  }).pipe(onVirtualTime)
