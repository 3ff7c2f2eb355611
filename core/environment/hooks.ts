/** A task's hooks. They are the task's own work, so any failure of theirs is a fault. */

import * as Effect from "effect/Effect"
import { environmentFault, type Fault } from "../errors.ts"
import { ownCopy } from "../task/own-copy.ts"
import type { Hook, Spec } from "../task/schema.ts"
import { describeExit, runCommand } from "./command.ts"
import { callTool, type Lease } from "./lease.ts"
import { within } from "./start-limit.ts"
import { callFunction } from "./task-context.ts"

export const runHook = (lease: Lease, name: keyof Spec["hooks"]): Effect.Effect<void, Fault> =>
  Effect.forEach(
    lease.spec.hooks[name] ?? [],
    (step) =>
      runStep(lease, step).pipe(
        Effect.mapError(({ message }) => environmentFault(`The ${name} hook failed: ${message}`)),
        within(lease.spec.limits.startSeconds, `The ${name} hook`),
      ),
    { discard: true },
  )

const runStep = Effect.fnUntraced(function* (lease: Lease, step: Hook[number]) {
  if (typeof step === "function") {
    yield* callFunction(lease, "environment", (context) => step(context))
  } else if ("function" in step) {
    yield* callFunction(lease, "environment", (context) => step.function(context, ownCopy(step.arguments)))
  } else if ("run" in step) {
    const result = yield* runCommand(yield* lease.workplace, { argv: step.run, author: "task" })
    if (result.code !== 0) return yield* environmentFault(`${step.run[0]} ${describeExit(result)}`)
  } else {
    const result = yield* callTool(lease, step.tool, step.arguments)
    if (result.isError) return yield* environmentFault(`${step.tool}: ${result.text}`)
  }
})
