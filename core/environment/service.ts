/** A program that a task's servers rely on, such as its database. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Stream from "effect/Stream"
import { environmentFault } from "../errors.ts"
import type { Spec } from "../task/schema.ts"
import type { Activity } from "./activity.ts"
import { runCommand } from "./command.ts"
import { watchForDeath } from "./death.ts"
import type { Sandbox } from "./sandbox.ts"
import type { Part } from "./server.ts"
import { within } from "./start-limit.ts"

export const startService = Effect.fnUntraced(function* (
  name: string,
  { run, ready, ...options }: Spec["services"][string],
  sandbox: Sandbox,
  activity: Activity,
  seconds: number,
) {
  const process = yield* sandbox.exec({ ...options, argv: run, author: "server" })
  const { death, hasExited } = yield* watchForDeath(sandbox, process, Stream.runDrain(process.stdout), () =>
    activity.isRecent(),
  )
  const lost = Effect.flatMap(death, ({ how }) => environmentFault(`Service "${name}" ${how}`))
  const isReady = Effect.map(runCommand(sandbox, { ...options, argv: ready, author: "task" }), ({ code }) => code === 0)
  yield* isReady.pipe(
    Effect.repeat({ until: (yes) => yes, schedule: Schedule.spaced("100 millis") }),
    Effect.raceFirst(lost),
    within(seconds, `Starting service "${name}"`),
  )
  const unlessByAgent = Effect.flatMap(death, ({ byAgent }) => (byAgent ? Effect.void : lost))
  return {
    check: Effect.suspend(() => (hasExited() ? unlessByAgent : Effect.void)),
    isHealthy: Effect.sync(() => !hasExited()),
    isReady: isReady.pipe(
      Effect.timeout(seconds * 1000),
      Effect.orElseSucceed(() => false),
    ),
  } satisfies Part & Record<string, unknown>
})
