import { it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { TestClock } from "effect/testing"
import { expect } from "vitest"
import { environmentFault } from "../../../core/errors.ts"
import { makeCrew } from "../../../tasks/workers/crew.ts"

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
  const job = (millis) => onCrew(() => Effect.sleep(millis))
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

it.effect("gives no job to a worker that has ended, while idle or during its last job", () =>
  Effect.gen(function* () {
    const started = []
    const start = Effect.acquireRelease(
      Effect.sync(() => started[started.push({ lost: false, closed: false }) - 1]),
      (worker) => Effect.sync(() => Object.assign(worker, { closed: true })),
    )
    const onCrew = yield* makeCrew(start, { few: 1, most: 1, isLost: ({ lost }) => lost })
    const run = Effect.fnUntraced(function* (...jobs) {
      const all = yield* Effect.forkChild(Effect.forEach(jobs, (job) => onCrew(job), { concurrency: "unbounded" }))
      yield* TestClock.adjust("1 second")
      return yield* Fiber.join(all)
    })
    const which = (worker) => Effect.sync(() => started.indexOf(worker))
    const ending = (worker) =>
      Effect.delay(
        Effect.suspend(() => which(Object.assign(worker, { lost: true }))),
        10,
      )

    expect(yield* run(which, which)).toEqual([0, 0])
    started[0].lost = true
    expect(yield* run(ending, which)).toEqual([1, 2])
    expect(started.map(({ closed }) => closed)).toEqual([true, true, false])
  }),
)
