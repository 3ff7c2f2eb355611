/** Wires `check` to the sandboxes. It opens no engine, and keeps no run. */

import * as Effect from "effect/Effect"
import * as z from "zod"
import { check } from "../../core/checking/check.ts"
import type { Examination } from "../../core/checking/examine.ts"
import { closedObject } from "../../core/problems.ts"
import { tasksToEvaluate } from "../../core/run/evaluate.ts"
import type { Job } from "../input/prepare-job.ts"
import { readFlags } from "../input/read-flags.ts"
import { taskNamed } from "../input/task-named.ts"
import { sandboxesFor, underPools } from "../jobs.ts"

const Whole = z.int("must be a whole number above 0.").positive("must be a whole number above 0.")

const CheckOptions = closedObject({
  task: z.string().optional(),
  sample: Whole.optional(),
  all: z.boolean().default(false),
  repeats: Whole.default(3),
  context: Whole.optional(),
}).refine(({ task, sample, all }) => [task, sample, all].filter(Boolean).length <= 1, {
  error: "Give only one of --task, --sample and --all.",
})

export type CheckOptions = z.input<typeof CheckOptions>

const SAMPLE = 20
const ENVIRONMENTS = 8

export const checkJob = Effect.fnUntraced(function* (
  job: Job,
  options: CheckOptions = {},
  watching: Pick<Examination, "onEpisode"> = {},
) {
  const { task, all, sample = SAMPLE, ...examination } = yield* readFlags(CheckOptions, options)
  const { seed, environments = ENVIRONMENTS } = job.settings
  const tasks =
    task === undefined ? yield* tasksToEvaluate(job.taskSet, job.settings) : [yield* taskNamed(job.taskSet, task)]
  const plan = { ...examination, ...watching, sample: all ? tasks.length : sample, seed, environments }
  return yield* Effect.provideContext(check(tasks, plan), yield* underPools(yield* sandboxesFor(job)))
}, Effect.scoped)
