import { it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { TestClock } from "effect/testing"
import { expect } from "vitest"
import { environmentFault } from "../../../../core/errors.ts"
import { makeCrew } from "../../../../tasks/tools/python/crew.ts"

const open = Effect.fnUntraced(function* () {
  const count = { alive: 0, peak: 0, broken: false }
  const start = Effect.acquireRelease(
    Effect.suspend(() =>
      count.broken
        ? environmentFault("no Python")
        : Effect.sync(() => Object.assign(count, { peak: Math.max(count.peak, ++count.alive) })),
    ),
    () => Effect.sync(() => count.alive--),
  )
  const onCrew = yield* makeCrew(start, { most: 10, few: 2 })
  const job = (millis) =>
    onCrew(
      () => Effect.sleep(millis),
      () => false,
    )
  const jobs = (many, millis) =>
    Effect.forkChild(Effect.forEach(Array(many).fill(millis), job, { concurrency: "unbounded" }))
  return { count, job, jobs }
})

it.effect("serves a burst of short jobs on a few workers, and closes them when idle", () =>
  Effect.gen(function* () {
    const { count, jobs } = yield* open()
    const burst = yield* jobs(100, 10)
    yield* Effect.andThen(TestClock.adjust("1 second"), Fiber.join(burst))
    expect(count).toMatchObject({ peak: 2, alive: 2 })
    yield* TestClock.adjust("2 minutes")
    expect(count.alive).toBe(0)
  }),
)

it.effect("lets no short job wait for long ones, up to its most, and closes the workers of interrupted jobs", () =>
  Effect.gen(function* () {
    const { count, jobs } = yield* open()
    const long = yield* jobs(8, 60_000)
    const short = yield* jobs(1, 10)
    yield* TestClock.adjust("1 second")
    expect(short.pollUnsafe()).toBeDefined()
    const more = yield* jobs(20, 60_000)
    yield* TestClock.adjust("5 seconds")
    expect(count.peak).toBe(10)
    yield* Fiber.interruptAll([more, long])
    expect(count.alive).toBe(0)
  }),
)

it.effect("fails every waiting job when no worker starts", () =>
  Effect.gen(function* () {
    const { count, job } = yield* open()
    count.broken = true
    const all = yield* Effect.forkChild(Effect.all(Array(5).fill(Effect.flip(job(1))), { concurrency: "unbounded" }))
    yield* TestClock.adjust("1 second")
    expect((yield* Fiber.join(all)).map(({ message }) => message)).toEqual(Array(5).fill("no Python"))
  }),
)
