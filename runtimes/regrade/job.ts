/** Wires `regrade` to two runs' folders. It opens no engine, and a sandbox only for an evaluator that runs the answer. */
import { existsSync, readdirSync, realpathSync, rmdirSync, rmSync } from "node:fs"
import { join, resolve, sep } from "node:path"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Struct from "effect/Struct"
import { BadInput, Fault } from "../../core/errors.ts"
import type { Locate } from "../../core/problems.ts"
import { notify } from "../../core/progress.ts"
import { planRegrading, type ReadLog } from "../../core/regrading/plan.ts"
import { type Regraded, regrade } from "../../core/regrading/regrade.ts"
import type { Regrading } from "../../core/regrading/rescore.ts"
import type { Manifest } from "../../core/run/record.ts"
import { RunStore } from "../../core/run/run-store.ts"
import type { SettingsInput } from "../../core/run/settings.ts"
import { makeCommons } from "../../core/tools/commons.ts"
import { hostPrograms } from "../../providers/host/programs.ts"
import { readDocument } from "../../tasks/document.ts"
import { type Job, prepareJob, type Tasks } from "../input/prepare-job.ts"
import { sandboxesFor } from "../jobs.ts"
import type { Platform } from "../platform.ts"
import { describeTasks } from "../run/claim.ts"
import { requireFree } from "../run/finding.ts"
import { readLog, readManifest } from "../run/reading.ts"
import { MAKE_TASKS } from "../run/resuming.ts"
import { openStore } from "../run/store.ts"
import { providerNamed } from "../sandboxes.ts"

export type RegradeOptions = SettingsInput & {
  /** By default, the file or recipe that the run was given, as it is now. */
  readonly tasks?: Tasks | undefined
  /** Evaluators that keep their stored verdicts, whether or not they have changed. */
  readonly keep?: ReadonlyArray<string> | undefined
  readonly config?: string | undefined
}

export type RegradeSummary = Regraded & { readonly run: string; readonly from: string }

/** Settings that a run does not store, since they may hold a key. */
const UNSTORED = ["set", "reward_kwargs", "custom_reward_function.reward_kwargs"]

const jobFor = Effect.fnUntraced(function* (run: string, manifest: Manifest, options: RegradeOptions, locate: Locate) {
  const { tasks = manifest.source, keep: _, config, ...value } = options
  if (tasks === undefined) {
    return yield* new BadInput({ message: `${run} does not say where its tasks are. Give their file after the run.` })
  }
  yield* providerNamed(value.sandbox)
  if (value.out) {
    const message = `--out: ${value.out} is not empty, and a run overwrites nothing.`
    yield* Effect.mapError(requireFree(value.out), () => new BadInput({ message }))
  }
  const inherited = { value: Struct.omit(manifest.settings, ["out", "resume"]), locate: () => join(run, "run.json") }
  const own = { value: { ...value, resume: false }, locate }
  const job = yield* prepareJob(tasks, { own, config, inherited, command: "regrade" })
  const missing = UNSTORED.filter((name) => manifest.given?.includes(name) && !job.given.has(name))
  if (missing.length > 0) {
    const message = `${run} was given ${missing.join(", ")}, which a run does not store. Give that again, in --config.`
    return yield* new BadInput({ message })
  }
  if (job.taskSet.name !== manifest.tasks) {
    const advice = `If those are the same tasks, put \`name: ${manifest.tasks}\` in their file.`
    return yield* new BadInput({
      message: `${run} is a run of ${manifest.tasks}, not of ${job.taskSet.name}. ${advice}`,
    })
  }
  const { out } = job.settings
  if (out && [resolve(run), realpathSync(run)].some((folder) => resolve(out).startsWith(folder + sep))) {
    return yield* new BadInput({ message: `--out: ${out} is inside ${run}, which is never written to.` })
  }
  return job
})

const commonsFor = Effect.fnUntraced(function* (job: Job) {
  const services = yield* Effect.context<Platform | Scope.Scope>()
  const sandboxes = sandboxesFor(job).pipe(
    Effect.mapError(({ message }) => new Fault({ by: "evaluator", message })),
    Effect.provideContext(services),
    Effect.uninterruptible,
  )
  return { ...(yield* Effect.flatMap(hostPrograms, makeCommons)), sandboxes: yield* Effect.cached(sandboxes) }
})

/** All that tells how the episodes were played stays as it was. */
function manifestFor(run: string, stored: Manifest, job: Job): Manifest & Regrading["now"] {
  const makesTasks = ([name]: [string, unknown]) => MAKE_TASKS.includes(name)
  const ofTasks = Object.fromEntries(Object.entries(job.settings).filter(makesTasks))
  return {
    ...Struct.omit(stored, ["earlier", "source"]),
    startedAt: new Date().toISOString(),
    settings: { ...stored.settings, ...ofTasks, out: job.settings.out },
    given: [...new Set([...(stored.given ?? []), ...UNSTORED.filter((name) => job.given.has(name))])],
    ...Struct.omit(describeTasks(job), ["played"]),
    regraded: { from: resolve(run), startedAt: stored.startedAt },
  }
}

/** `locate` names where an option came from, in an error. */
export const regradeJob = Effect.fnUntraced(function* (
  run: string,
  options: RegradeOptions = {},
  locate: Locate = () => "options",
) {
  const stored = yield* readManifest(run)
  const isFinished = existsSync(join(run, "summary.json"))
  const earlier = isFinished ? (yield* readDocument(join(run, "summary.json"))).value : undefined
  const job = yield* jobFor(run, stored, options, locate)
  const manifest = manifestFor(run, stored, job)
  const regrading = { manifest: stored, taskSet: job.taskSet, now: manifest, keep: options.keep ?? [] }
  const services = yield* Effect.context<Platform>()
  const read: ReadLog = (log) => Stream.provideContext(readLog(run, log), services)
  const plan = yield* planRegrading(regrading, read)
  if (!isFinished && stored.command !== "serve")
    yield* notify(`Warning: ${run} has not finished, so nor will the new run.`)

  const wasThere = existsSync(job.settings.out ?? "")
  const store = yield* openStore(manifest)
  // Half a regrade cannot be resumed, and could be taken for the whole. The folder was empty, and is locked.
  const discard = Effect.sync(() => {
    for (const name of readdirSync(store.folder)) rmSync(join(store.folder, name), { force: true })
    if (!wasThere) rmdirSync(store.folder)
  })
  const regraded = yield* Effect.flatMap(commonsFor(job), (commons) => regrade(regrading, plan, read, commons)).pipe(
    Effect.scoped,
    Effect.provideService(RunStore, store),
    Effect.onError(() => Effect.ignoreCause(discard)),
  )
  const summary: RegradeSummary = { run: store.folder, from: resolve(run), ...regraded }
  if (Predicate.isObject(earlier)) {
    const { usage, model, steps, updates, seconds } = earlier
    const ofThePlay: object = { usage, model, steps, updates, seconds }
    yield* store.finish({ ...summary, ...ofThePlay })
  }
  return summary
}, Effect.scoped)
