/** Who is blamed for a service's end, on virtual time, when the news of it is slow. */
import { expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { onTestFinished, vi } from "vitest"
import { Activity } from "../../../core/environment/activity.ts"
import { startService } from "../../../core/environment/service.ts"
import { unstarted } from "../../../providers/sandboxes/starting.ts"

/** Its output is closed from the start. Its sandbox takes a minute to say whether it passed a limit. */
const service = Effect.gen(function* () {
  const exit = Deferred.makeUnsafe()
  const sandbox = {
    check: Effect.void,
    passedLimit: Effect.delay(Effect.undefined, "1 minute"),
    exec: ({ author }) =>
      Effect.succeed({ ...unstarted(""), exit: author === "server" ? Deferred.await(exit) : Effect.succeed(0) }),
  }
  const part = yield* startService("db", { run: ["db"], ready: ["true"] }, sandbox, new Activity(), 5)
  const end = Effect.andThen(Deferred.succeed(exit, 137), TestClock.adjust("1 second"))
  return { ...part, end }
})

it.effect("a service that has exited fails its check, however long it takes to learn why", () =>
  Effect.gen(function* () {
    const { check, isHealthy, end } = yield* service
    yield* check
    yield* end
    expect(yield* isHealthy).toBe(false)
    const checking = yield* Effect.forkChild(Effect.flip(check))
    yield* TestClock.adjust("1 minute")
    expect((yield* Fiber.join(checking)).message).toMatch(/Service "db" exited with code 137/)
  }),
)

it.effect("a call is to blame for a second after it has returned", () =>
  Effect.gen(function* () {
    vi.useFakeTimers({ toFake: ["Date"] })
    onTestFinished(() => void vi.useRealTimers())
    const activity = new Activity()
    yield* activity.during("shell", Effect.void)
    const later = (millis) => vi.setSystemTime(Date.now() + millis) && activity.isRecent()
    expect([later(900), later(200)]).toEqual([true, false])
  }),
)
