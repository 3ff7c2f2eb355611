/** `tiltyard`: the commands as promises and async iterators. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { CheckReport } from "../core/checking/check.ts"
import { Progress, type ProgressEvent } from "../core/progress.ts"
import { type ExportedEpisode, exportEpisode } from "../core/run/record.ts"
import type { EvalSummary, TrainSummary } from "../core/run/summary.ts"
import type { CheckOptions } from "./check/job.ts"
import type { CompareOptions, Comparison } from "./compare/job.ts"
import * as Tiltyard from "./effect.ts"
import type { Tasks } from "./input/prepare-job.ts"
import type { RegradeOptions, RegradeSummary } from "./regrade/job.ts"

export type { Message } from "../core/episode/messages.ts"
export { BadInput, RunFailed } from "../core/errors.ts"
export type { EvaluatorContext, Row, TaskContext } from "../core/task/functions.ts"
export { Unavailable } from "../core/task/functions.ts"
export type { TaskFile } from "../tasks/load.ts"
export type { RowFormat } from "../tasks/rows/row-format.ts"
export type { ToolFile } from "../tasks/tools/files/tool-file.ts"
export type { CheckReport, Comparison, EvalSummary, ExportedEpisode, ProgressEvent, RegradeSummary, TrainSummary }

interface Control {
  /** Stops the work. The promise rejects with its reason once everything is cleaned up. */
  readonly signal?: AbortSignal
  /** By default, notices go to standard error and nothing else is shown. */
  readonly onProgress?: (event: ProgressEvent) => void
}

export type Options = Tiltyard.Options & Control

export const train = (tasks?: Tasks, { signal, onProgress, ...options }: Options = {}): Promise<TrainSummary> =>
  settle(Tiltyard.train(tasks, options), signal, onProgress)

export const evaluate = (tasks: Tasks, { signal, onProgress, ...options }: Options = {}): Promise<EvalSummary> =>
  settle(Tiltyard.evaluate(tasks, options), signal, onProgress)

/** Scored episodes as they end. Nothing is stored, and leaving the loop stops the rest. */
export function rollout(
  tasks: Tasks,
  { signal, onProgress, ...options }: Options = {},
): AsyncIterable<ExportedEpisode> {
  return Tiltyard.rollout(tasks, options).pipe(
    Stream.map(exportEpisode),
    Stream.interruptWhen(aborted(signal)),
    Stream.provideService(Progress, onProgress ?? Progress.defaultValue()),
    Stream.toAsyncIterable,
  )
}

/** The episodes in a run's folder. */
export const exportRun = (folder: string): AsyncIterable<ExportedEpisode> =>
  Stream.toAsyncIterable(Tiltyard.exportRun(folder))

/** Tasks that are not sound do not reject: the report says so. */
export const check = (
  tasks: Tasks,
  { signal, onProgress, ...options }: Options & CheckOptions = {},
): Promise<CheckReport> => settle(Tiltyard.check(tasks, options), signal, onProgress)

export const compare = (
  before: string,
  after: string,
  { signal, onProgress, ...options }: CompareOptions & Control = {},
): Promise<Comparison> => settle(Tiltyard.compare(before, after, options), signal, onProgress)

export const regrade = (
  run: string,
  { signal, onProgress, ...options }: RegradeOptions & Control = {},
): Promise<RegradeSummary> => settle(Tiltyard.regrade(run, options), signal, onProgress)

const settle = <A, E>(work: Effect.Effect<A, E>, signal?: AbortSignal, onProgress = Progress.defaultValue()) =>
  Effect.runPromise(Effect.raceFirst(aborted(signal), Effect.provideService(work, Progress, onProgress)))

const aborted = (signal?: AbortSignal): Effect.Effect<never, unknown> =>
  Effect.callback((resume, over) => {
    const fail = () => resume(Effect.fail(signal?.reason))
    if (signal?.aborted) fail()
    else signal?.addEventListener("abort", fail, { signal: over })
  })
