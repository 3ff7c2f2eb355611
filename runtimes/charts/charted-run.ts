/** A run whose figures also go to TensorBoard or W&B. They come from the lines that it stores, whoever trains. */
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Semaphore from "effect/Semaphore"
import { notify } from "../../core/progress.ts"
import type { Figures, Point } from "../../core/run/figures.ts"
import type { Manifest } from "../../core/run/record.ts"
import { type Logs, RunStore } from "../../core/run/run-store.ts"
import type { Job } from "../input/prepare-job.ts"
import { claimRun } from "../run/claim.ts"
import { readManifest } from "../run/reading.ts"
import type { Chart } from "./chart.ts"
import { replay } from "./replay.ts"
import { openTensorBoard } from "./tensorboard.ts"
import { openWandb, prepareWandb } from "./wandb.ts"

const POINTS: { readonly [Log in keyof Logs]?: (figures: Figures, line: Logs[Log]) => Array<Point> } = {
  episodes: (figures, line) => figures.episode(line),
  steps: (figures, line) => figures.step(line),
  "held-out": (figures, line) => figures.heldOut(line),
}

const withCharts = Effect.fnUntraced(function* (store: RunStore["Service"], charts: ReadonlyArray<Chart>) {
  const files = yield* FileSystem
  const oneAtATime = yield* Semaphore.make(1)
  let begun = false
  let figures: Figures | undefined

  // Not before the first write: only by then has an outside trainer shown how far back the run goes.
  const begin = Effect.gen(function* () {
    if (begun) return
    const past = yield* Effect.provideService(replay(store.folder), FileSystem, files).pipe(
      Effect.catch(({ message }) => notify(`Warning: the run goes on without its charts: ${message}`)),
    )
    begun = true
    if (!past) return
    figures = past.figures
    yield* Effect.forEach(charts, (chart) => chart.begin(past.points))
  }).pipe(oneAtATime.withPermit)

  const show = (pointsOf: (figures: Figures) => Array<Point> | undefined) =>
    Effect.suspend(() => {
      const points = ((figures && pointsOf(figures)) ?? []).map((point) => ({ ...point, time: Date.now() }))
      return Effect.forEach(points.length > 0 ? charts : [], (chart) => chart.add(points), { discard: true })
    }).pipe(oneAtATime.withPermit, Effect.uninterruptible)

  yield* Effect.addFinalizer(() => show((figures) => figures.end()))
  return RunStore.of({
    ...store,
    append: (log, line) =>
      Effect.all([begin, store.append(log, line), show((figures) => POINTS[log]?.(figures, line))], { discard: true }),
    finish: (summary) =>
      Effect.all(
        [begin, store.finish(summary), show((figures) => ("mean" in summary ? figures.evaluated(summary) : []))],
        { discard: true },
      ),
  })
})

/** As `claimRun`. What W&B lacks is found out before anything starts. */
export const claimChartedRun = Effect.fnUntraced(function* (command: Manifest["command"], job: Job) {
  const wandb = yield* prepareWandb(job.settings)
  const openRun = yield* claimRun(command, job)
  return Effect.gen(function* () {
    const store = yield* openRun
    const charts = [
      ...(job.settings.tensorboard ? [yield* openTensorBoard(store.folder)] : []),
      ...(wandb ? [yield* openWandb(wandb, store.folder, yield* readManifest(store.folder))] : []),
    ]
    return charts.length > 0 ? yield* withCharts(store, charts) : store
  })
})
