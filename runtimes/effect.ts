/** `tiltyard/effect`: the commands as Effects and Streams. Interrupting one stops and cleans up all that it started. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { CheckReport } from "../core/checking/check.ts"
import type { Episode } from "../core/episode/episode.ts"
import type { BadInput, RunFailed } from "../core/errors.ts"
import type { ExportedEpisode } from "../core/run/record.ts"
import type { SettingsInput } from "../core/run/settings.ts"
import type { EvalSummary, TrainSummary } from "../core/run/summary.ts"
import { type CheckOptions, checkJob } from "./check/job.ts"
import { type CompareOptions, type Comparison, compareJob } from "./compare/job.ts"
import { prepareJob, type Tasks } from "./input/prepare-job.ts"
import { evalJob, rolloutJob } from "./jobs.ts"
import { platform } from "./platform.ts"
import { type RegradeOptions, type RegradeSummary, regradeJob } from "./regrade/job.ts"
import { readEpisodes } from "./run/reading.ts"
import { trainJob } from "./train/job.ts"

export { Progress } from "../core/progress.ts"

export type Options = SettingsInput & {
  /** A file of settings, which those given here win over. */
  readonly config?: string
}

const prepare = (tasks: Tasks, { config, ...value }: Options, command?: "train" | "eval") =>
  prepareJob(tasks, { own: { value, locate: () => "options" }, config, command })

export const train = (
  tasks: Tasks = "quickstart",
  options: Options = {},
): Effect.Effect<TrainSummary, BadInput | RunFailed> =>
  prepare(tasks, options, "train").pipe(Effect.flatMap(trainJob), Effect.provide(platform))

export const evaluate = (tasks: Tasks, options: Options = {}): Effect.Effect<EvalSummary, BadInput | RunFailed> =>
  prepare(tasks, options, "eval").pipe(Effect.flatMap(evalJob), Effect.provide(platform))

/** Scored episodes as they end, with their tokens in typed arrays. Nothing is stored. */
export const rollout = (tasks: Tasks, options: Options = {}): Stream.Stream<Episode, BadInput | RunFailed> =>
  prepare(tasks, options).pipe(Effect.map(rolloutJob), Stream.unwrap, Stream.provide(platform))

export const exportRun = (folder: string): Stream.Stream<ExportedEpisode, BadInput> =>
  Stream.provide(readEpisodes(folder), platform)

/** Tasks that are not sound are no failure: the report says so. */
export const check = (
  tasks: Tasks,
  { task, sample, all, repeats, context, ...options }: Options & CheckOptions = {},
): Effect.Effect<CheckReport, BadInput | RunFailed> =>
  prepare(tasks, options).pipe(
    Effect.flatMap((job) => checkJob(job, { task, sample, all, repeats, context })),
    Effect.provide(platform),
  )

export const compare = (before: string, after: string, options?: CompareOptions): Effect.Effect<Comparison, BadInput> =>
  Effect.provide(compareJob(before, after, options), platform)

export const regrade = (run: string, options?: RegradeOptions): Effect.Effect<RegradeSummary, BadInput | RunFailed> =>
  Effect.provide(regradeJob(run, options), platform)
