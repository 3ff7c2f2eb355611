import { expect, it } from "@effect/vitest"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { Progress } from "../../../../core/progress.ts"
import { makeLine, retryAfterMillis, Setback } from "../../../../tasks/tools/services/line.ts"

/** Makes `count` calls at once. Gives when each try began, and how and when each call ended. */
const calling = Effect.fnUntraced(function* (limits, count, attempt) {
  const line = makeLine(limits)
  const [tries, notices] = [[], []]
  const call = (index) =>
    line
      .persist(
        "It",
        90,
        Effect.flatMap(Clock.currentTimeMillis, (now) => attempt(tries.push(now), index)),
      )
      .pipe(
        Effect.match({ onSuccess: () => "ok", onFailure: ({ message }) => message }),
        Effect.zip(Clock.currentTimeMillis),
      )
  const calls = Array.from({ length: count }, (_, index) => call(index))
  const all = yield* Effect.all(calls, { concurrency: "unbounded" }).pipe(
    Effect.provideService(Progress, ({ message }) => notices.push(message)),
    Effect.forkChild,
  )
  yield* TestClock.adjust("10 hours")
  const ends = yield* Fiber.join(all)
  return { tries, notices, outcomes: ends.map(([outcome]) => outcome), last: Math.max(...ends.map(([, at]) => at)) }
})

it.effect("keeps to the rate and the number at once, however long the queue", () =>
  Effect.gen(function* () {
    const paced = yield* calling({ concurrency: 9, callsPerSecond: 0.02 }, 4, () => Effect.void)
    expect(paced).toMatchObject({ tries: [0, 50_000, 100_000, 150_000], outcomes: Array(4).fill("ok") })
    const { tries } = yield* calling({ concurrency: 2 }, 5, () => Effect.sleep(10))
    expect(tries.map((at) => at - tries[0])).toEqual([0, 0, 10, 10, 20])
  }),
)

it.effect("holds every caller for as long as one was asked to wait, and then paces them", () =>
  Effect.gen(function* () {
    const throttle = new Setback({ message: "429", throttled: true, afterMillis: 7000 })
    const { tries, outcomes } = yield* calling({ concurrency: 9, callsPerSecond: 1 }, 3, (nth) =>
      nth === 1 ? throttle : Effect.void,
    )
    expect([tries, outcomes]).toEqual([[0, 7000, 8000, 9000], Array(3).fill("ok")])
  }),
)

it.effect("gives up at once when asked to wait for longer than it would", () =>
  Effect.gen(function* () {
    const throttle = new Setback({ message: "429", throttled: true, afterMillis: 3_600_000 })
    expect(yield* calling({ concurrency: 1 }, 1, () => throttle)).toMatchObject({ outcomes: ["It 429"], last: 0 })
  }),
)

it.effect("ends a long queue before a hung service in the time of one call, and says so once a minute", () =>
  Effect.gen(function* () {
    const hang = Effect.andThen(Effect.sleep("30 seconds"), new Setback({ message: "hangs" }))
    const { outcomes, last, notices } = yield* calling({ concurrency: 2 }, 200, () => hang)
    expect(outcomes.filter((outcome) => !outcome.startsWith("It hangs"))).toEqual([])
    expect(last).toBeLessThan(165_000)
    expect(notices).toEqual(Array(2).fill("Calls have waited over a minute for It, which hangs"))
  }),
)

it.effect("gives up on one call that always fails, and on no other", () =>
  Effect.gen(function* () {
    const { outcomes } = yield* calling({ concurrency: 1 }, 30, (_, index) =>
      index === 0 ? new Setback({ message: "500" }) : Effect.sleep("10 seconds"),
    )
    expect(outcomes).toEqual([expect.stringMatching(/^It 500/), ...Array(29).fill("ok")])
  }),
)

it("reads Retry-After as seconds or a date", () => {
  const headers = [
    "2",
    "0.5",
    "Thu, 01 Jan 1970 00:00:09 GMT",
    "Thu, 01 Jan 1970 00:00:00 GMT",
    "soon",
    "1.2.3",
    undefined,
  ]
  expect(headers.map((header) => retryAfterMillis(header, 1000))).toEqual([2000, 500, 8000, 0, 0, 0, 0])
})
