/** Virtual time: when no fiber can run, the clock jumps to the next sleep's end. */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"

interface Timer {
  readonly at: number
  wake(): void
}

/** Fails if `work` has not ended by `horizonSeconds`. That is how a deadlock shows, since some timers never stop. */
export async function onVirtualTime<A, E>(work: Effect.Effect<A, E>, horizonSeconds = 1e6): Promise<A> {
  /** Latest first. */
  const timers: Array<Timer> = []
  const tasks = new Set<() => void>()
  let now = 0

  const sleep = (duration: Duration.Duration) =>
    Effect.callback<void>((resume) => {
      const timer: Timer = { at: now + Duration.toMillis(duration), wake: () => resume(Effect.void) }
      timers.splice(timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer)
      return Effect.sync(() => void (timers.includes(timer) && timers.splice(timers.indexOf(timer), 1)))
    })
  const nanos = () => BigInt(Math.round(now * 1e6))
  const clock: Clock.Clock = {
    currentTimeMillisUnsafe: () => now,
    currentTimeNanosUnsafe: nanos,
    monotonicTimeNanosUnsafe: nanos,
    currentTimeMillis: Effect.sync(() => now),
    currentTimeNanos: Effect.sync(nanos),
    monotonicTimeNanos: Effect.sync(nanos),
    sleep,
  }
  const scheduler = new Scheduler.MixedScheduler("async", (task) => {
    tasks.add(task)
    return () => tasks.delete(task)
  })

  const fiber = Effect.runFork(Effect.provideService(work, Clock.Clock, clock), { scheduler })
  while (!fiber.pollUnsafe()) {
    for (const task of tasks) if (tasks.delete(task)) task()
    // A task's functions are called through promises, which must settle before time moves.
    await new Promise(setImmediate)
    if (tasks.size > 0 || fiber.pollUnsafe()) continue
    const timer = timers.pop()
    if (!timer || timer.at > horizonSeconds * 1000)
      throw new Error(`Still waiting after ${now / 1000} s of virtual time.`)
    now = timer.at
    timer.wake()
  }
  return Effect.runPromise(fiber.pollUnsafe() ?? Effect.never)
}
