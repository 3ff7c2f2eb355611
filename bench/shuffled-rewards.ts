/** The control for the learning curve: the quickstart, but each group's rewards reach the trainer in a random order. */
import * as Effect from "effect/Effect"
import { deriveSeed, shuffled } from "../core/random.ts"
import type { SettingsInput } from "../core/run/settings.ts"
import type { TrainSummary } from "../core/run/summary.ts"
import type { Batch } from "../core/training/batch.ts"
import { train } from "../core/training/train.ts"
import { Trainer } from "../core/training/trainer.ts"
import { openTraining } from "../runtimes/jobs.ts"
import { platform } from "../runtimes/platform.ts"
import { inTerminal, quickstartWith } from "./quickstart.ts"

/** Rewards here are 0 or 1, so a group is in the batch whole or not at all, and this equals shuffling them first. */
function shuffleWithinGroups({ rows }: Batch): Batch {
  const mixed = [...Map.groupBy(rows, ({ group }) => group)].flatMap(([group, members]) => {
    const scores = shuffled(members, deriveSeed(group)).map(({ reward, advantage }) => ({ reward, advantage }))
    return members.map((row, index) => ({ ...row, ...scores[index] }))
  })
  return { rows: mixed }
}

const control = Effect.fnUntraced(function* (settings: SettingsInput) {
  const job = yield* quickstartWith(settings)
  return yield* train(job.taskSet, job.settings).pipe(
    Effect.updateService(Trainer, (trainer) =>
      Trainer.of({ ...trainer, reinforce: (batch, ...rest) => trainer.reinforce(shuffleWithinGroups(batch), ...rest) }),
    ),
    Effect.provideContext(yield* openTraining(job)),
  )
})

export const trainOnShuffledRewards = (settings: SettingsInput): Promise<TrainSummary> =>
  Effect.runPromise(Effect.provide(inTerminal(control(settings)), platform))
