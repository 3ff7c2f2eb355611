/** A stored episode has no environment. This finds out which evaluators need one. */
import * as Effect from "effect/Effect"
import { Activity } from "../environment/activity.ts"
import type { Lease } from "../environment/lease.ts"
import { Fault } from "../errors.ts"
import type { Evaluator } from "../task/evaluators/evaluator.ts"
import type { Spec } from "../task/schema.ts"
import type { Task } from "../task/task.ts"
import { fieldsIn } from "../task/template.ts"

/** Whether it is known to need one without being run. `entry` is as the task file has it. */
export const isLive = ({ argv, runsCode, beforeAgent }: Evaluator, entry: unknown): boolean =>
  argv !== undefined ||
  runsCode === "environment" ||
  beforeAgent !== undefined ||
  ["workdir", "PORT"].some((field) => fieldsIn(entry).has(field))

/** A lease with nothing behind it. `onMissed` hears of every use of what is gone, even if the user catches the error. */
export function absentLease(
  task: Task,
  spec: Spec,
  commons: Lease["commons"],
  over: Lease["over"],
  onMissed: () => void,
): Lease {
  function missed(): Fault {
    onMissed()
    return new Fault({ by: "evaluator", message: "The environment of a stored episode is gone." })
  }
  const gone = Effect.suspend(() => Effect.fail(missed()))
  const no = Effect.succeed(false)
  return {
    task,
    spec,
    commons,
    over,
    onMissed: missed,
    get state(): never {
      throw missed()
    },
    workplace: gone,
    findTool: () => gone,
    tools: new Map(),
    builtins: [],
    actors: [],
    agent: {},
    onSharedEffect() {},
    environment: {
      get place(): never {
        throw missed()
      },
      sandbox: gone,
      refill: () => gone,
      hasSandbox: false,
      servers: new Map(),
      activity: new Activity(),
      check: Effect.void,
      passedLimit: Effect.undefined,
      isHealthy: no,
      partsAreHealthy: no,
      servicesAreReady: no,
      spoil() {},
    },
  }
}
