/** Leases an environment that has one tool, with no task and no model. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Pool } from "../../core/environment/pool.ts"
import { type Fault, RunFailed } from "../../core/errors.ts"
import type { Settings } from "../../core/run/settings.ts"
import type { Extra } from "../../core/tools/actions.ts"
import { type ToolChoice, toolTaskFile } from "../../tasks/tools/choice.ts"
import { loadToolTasks } from "../input/tool-tasks.ts"
import { openPool } from "../jobs.ts"
import { type Attempt, makeTrial } from "./trial.ts"

/** The lease lasts as long as the scope. Images and sounds are saved in `folder`. */
export const tryJob = Effect.fnUntraced(function* (
  choice: ToolChoice,
  settings: Settings,
  extra: Extra,
  folder: string | undefined,
) {
  const taskSet = yield* Effect.flatMap(toolTaskFile(choice), loadToolTasks)
  const [task] = taskSet.tasks
  if (!task) return yield* Effect.die("A task file with no rows gives one task.")
  const failed = ({ message }: Fault) => new RunFailed({ message: task.redact(message) })
  const pool = Context.get(yield* openPool({ taskSet, settings, given: new Set() }, 1), Pool)
  const lease = yield* Effect.mapError(pool.lease({ ...task, row: { extra_info: extra } }), failed)
  const trial = makeTrial(lease, extra, folder)
  return { lease, trial: (attempt: Attempt) => Effect.mapError(trial(attempt), failed) }
})
