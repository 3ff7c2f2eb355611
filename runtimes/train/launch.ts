/** What an outside trainer is given: its command, its variables and its files. */
import { existsSync } from "node:fs"
import { delimiter, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { choose } from "../../core/problems.ts"
import { planTraining } from "../../core/training/plan.ts"
import { DEFAULT_MODEL } from "../../providers/engines/local-worker.ts"
import { pythonPackage } from "../../providers/host/python.ts"
import type { Job } from "../input/prepare-job.ts"
import { outsideTrainers } from "../trainers.ts"

/** The folder, inside the run's, of the local trainer's warm start. */
export const WARM_START = "warm-start"

/** How the trainer is launched for a run in this folder. Nothing is started or written. */
export const planLaunch = Effect.fnUntraced(function* ({ taskSet, settings, given, resumes }: Job, run: string) {
  const { model: named = DEFAULT_MODEL, trainerPython = "python3", trainerArguments: overrides = [] } = settings
  const { training, heldOut } = yield* planTraining(taskSet, settings)
  const own = existsSync(named) ? resolve(named) : named
  const model = settings.warmStart.steps > 0 ? resolve(run, WARM_START, "model") : own
  const folder = resolve(run, "trainer")
  const launching = { settings, given, model, training, heldOut, folder, overrides, resumes: resumes !== undefined }
  const { words, env, ...launch } = yield* (yield* choose("trainer", outsideTrainers, settings.trainer))(launching)
  const path = [pythonPackage, env.PYTHONPATH, process.env.PYTHONPATH].filter(Boolean).join(delimiter)
  return { ...launch, model, folder, command: [trainerPython, ...words], env: { ...env, PYTHONPATH: path } }
})

export type PlannedLaunch = Effect.Success<ReturnType<typeof planLaunch>>
