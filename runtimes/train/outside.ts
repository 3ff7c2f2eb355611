/** For a trainer that runs as a program of its own, Tiltyard launches it, plays its episodes and records them. */

import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { Engine } from "../../core/episode/engine.ts"
import { describe, RunFailed } from "../../core/errors.ts"
import { noEngine } from "../../core/http/rollout/handed-back.ts"
import { makeRolloutService } from "../../core/http/rollout/service.ts"
import { notify, report } from "../../core/progress.ts"
import type { Request } from "../../core/rollout/request.ts"
import type { Rollout } from "../../core/rollout/rollout.ts"
import { followSteps, momentOf, PastBefore } from "../../core/run/outside.ts"
import { makeRecorder } from "../../core/run/recorder.ts"
import { RunStore } from "../../core/run/run-store.ts"
import type { TrainSummary } from "../../core/run/summary.ts"
import { DEFAULT_MODEL } from "../../providers/engines/local-worker.ts"
import { formatIn, tokenizerFolder } from "../../providers/engines/tokenizer-files.ts"
import { requirePackage, runProgram } from "../../providers/trainers/program.ts"
import { claimChartedRun } from "../charts/charted-run.ts"
import type { Job } from "../input/prepare-job.ts"
import { openStages, trainLocally } from "../jobs.ts"
import { listen } from "../listen.ts"
import { rewind } from "../run/rewind.ts"
import { planLaunch, WARM_START } from "./launch.ts"

const onDisk = <A>(work: () => Promise<A> | A) =>
  Effect.tryPromise({
    try: async () => work(),
    catch: (error) => new RunFailed({ message: `The run cannot be written: ${describe(error)}` }),
  }).pipe(Effect.uninterruptible)

/** It is a run of the local trainer, inside this one. */
const warmStart = Effect.fnUntraced(function* ({ taskSet, settings, given }: Job, run: string) {
  const out = join(run, WARM_START)
  if (settings.warmStart.steps === 0 || existsSync(join(out, "summary.json"))) return
  yield* onDisk(() => rmSync(out, { recursive: true, force: true }))
  const alone = { engineUrl: undefined, engineDevices: undefined, resume: false }
  const unwatched = { metricsPort: undefined, tensorboard: undefined, wandb: undefined }
  yield* trainLocally({
    taskSet: { ...taskSet, tasks: taskSet.tasks.filter(({ split }) => split === "train") },
    settings: {
      ...settings,
      ...alone,
      ...unwatched,
      trainer: "local",
      engine: "local",
      placement: "colocated",
      steps: 0,
      out,
    },
    given,
  })
})

/** The first episode that is asked for shows which checkpoint the trainer goes on from. All wait for the logs to go back. */
function rewindingFirst(run: string, play: Rollout["play"]) {
  const rewound = Deferred.makeUnsafe<void, RunFailed>()
  let wasAsked = false
  return {
    wasAsked: () => wasAsked,
    play: Effect.fnUntraced(function* (request: Request) {
      if (!wasAsked) {
        wasAsked = true
        const past = new PastBefore(momentOf(request.step, request.task.split))
        yield* onDisk(() => rewind(run, past)).pipe(Deferred.into(rewound), Effect.uninterruptible)
      }
      yield* Deferred.await(rewound)
      return yield* play(request)
    }),
  }
}

const serveTrainer = Effect.fnUntraced(function* (job: Job) {
  const { taskSet, settings } = job
  const { folder: run } = yield* RunStore
  const { model, folder, files, command, env, caveats, modelFolder } = yield* planLaunch(job, run)
  for (const caveat of caveats) yield* notify(`With ${settings.trainer}: ${caveat}`)
  const before = job.resumes?.manifest.settings.trainerArguments ?? []
  if (before.some((word) => !settings.trainerArguments?.includes(word))) {
    yield* notify(`Warning: the words after -- replace all of those that the run had: ${before.join(" ")}`)
  }
  yield* warmStart(job, run)
  const format = yield* formatIn(yield* tokenizerFolder(model), model, settings.format)
  yield* onDisk(() => {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, path)), { recursive: true })
      writeFileSync(join(folder, path), text)
    }
  })

  const steps = yield* followSteps((yield* makeRecorder(settings, { window: 0 })).rollout)
  const { play, wasAsked } = rewindingFirst(run, steps.play)
  const service = yield* makeRolloutService({ taskSet, settings, format, play, engine: undefined, oneTrainer: true })
  const address = yield* listen(service.app, settings.host, 0)
  const url = process.env.TILTYARD_TOKEN ? `${address}/token/${process.env.TILTYARD_TOKEN}` : address
  const [, token] = url.split("/token/")
  const redact = (text: string) => (token ? text.replaceAll(token, "[secret]") : text)

  const episodes = settings.steps * settings.groups * settings.groupSize
  yield* report({ type: "phase", name: settings.trainer, total: episodes })
  yield* Effect.raceFirst(
    runProgram(settings.trainer, command, { PYTHONUNBUFFERED: "1", ...process.env, ...env, TILTYARD_URL: url }, redact),
    Effect.flatMap(service.stopped, (message) => new RunFailed({ message })),
  ).pipe(
    // The trainer may have saved its last step, and then no resume plays that again.
    Effect.onError(() => Effect.ignore(steps.finish(-1))),
    Effect.onError(() => notify(`To go on from the trainer's last checkpoint, add --resume --out ${run}`)),
  )
  if (!wasAsked() && !job.resumes && settings.steps > 0) {
    return yield* new RunFailed({ message: `${settings.trainer} ended without asking Tiltyard for an episode.` })
  }
  yield* steps.finish(settings.steps)
  return modelFolder
}, Effect.scoped)

export const trainOutside = Effect.fnUntraced(function* (job: Job) {
  const began = yield* Clock.currentTimeMillis
  const { trainer, model = DEFAULT_MODEL, format } = job.settings
  const [python = ""] = (yield* planLaunch(job, ".")).command
  yield* requirePackage(python, trainer)
  yield* formatIn(yield* tokenizerFolder(model), model, format)
  const openRun = yield* claimChartedRun("train", job)
  const stages = Context.add(yield* openStages(job), Engine, noEngine)
  const store = yield* Effect.provideContext(openRun, stages)
  const modelFolder = yield* Effect.provideContext(serveTrainer(job), Context.add(stages, RunStore, store))

  const all = new PastBefore(Number.POSITIVE_INFINITY)
  yield* onDisk(() => rewind(store.folder, all))
  const { episodes, stops } = all.counts
  const { fault = 0, cancelled = 0 } = stops
  if (fault * 2 > episodes - cancelled) {
    return yield* new RunFailed({
      message: `${fault} of ${episodes - cancelled} episodes were faults. Their causes are above.`,
    })
  }
  const summary: TrainSummary = {
    run: store.folder,
    model: modelFolder,
    steps: all.lastStep,
    updates: all.updates,
    seconds: ((yield* Clock.currentTimeMillis) - began) / 1000,
    heldOut: all.heldOut,
    ...all.counts,
  }
  yield* store.finish(summary)
  return summary
}, Effect.scoped)
