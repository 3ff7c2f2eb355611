import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Semaphore from "effect/Semaphore"
import * as TestClock from "effect/testing/TestClock"
import { inBatches } from "../../../runtimes/run/batches.ts"

it.effect("writes together what came during a write, and fails every caller of a write that fails", () =>
  Effect.gen(function* () {
    const [batches, oneAtATime] = [[], yield* Semaphore.make(1)]
    const add = inBatches((take) =>
      Effect.suspend(() => {
        const isSecond = batches.push([...take()]) === 2
        return Effect.delay(isSecond ? Effect.fail("full") : Effect.void, "10 seconds")
      }).pipe(oneAtATime.withPermit),
    )
    const callers = yield* Effect.forEach([0, 1, 2, 11], (second) =>
      Effect.forkChild(Effect.delay(add(second), second * 1000)),
    )
    yield* TestClock.adjust("1 minute")

    expect(batches).toEqual([[0], [1, 2], [11]])
    expect(yield* Fiber.awaitAll(callers)).toEqual([Exit.void, Exit.fail("full"), Exit.fail("full"), Exit.void])
  }),
)
