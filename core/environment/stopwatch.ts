/** A time limit that leaves out waits which are not the agent's doing, such as a queue or a rate limit. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import { noteTimeUp } from "./lateness.ts"

class Stopwatch {
  readonly running = Latch.makeUnsafe(true)
  readonly #clock: Clock.Clock
  #pauses = 0
  #since: number
  #before = 0

  constructor(clock: Clock.Clock) {
    this.#clock = clock
    this.#since = clock.currentTimeMillisUnsafe()
  }

  get millis(): number {
    return this.#before + (this.#pauses > 0 ? 0 : this.#clock.currentTimeMillisUnsafe() - this.#since)
  }

  /** 1 begins a pause, and -1 ends one. */
  pause(change: 1 | -1): void {
    this.#before = this.millis
    this.#since = this.#clock.currentTimeMillisUnsafe()
    this.#pauses += change
    if (this.#pauses > 0) this.running.closeUnsafe()
    else this.running.openUnsafe()
  }
}

const Watches = Context.Reference<ReadonlyArray<Stopwatch>>("tiltyard/Watches", { defaultValue: () => [] })

/** The wait counts against no `withinTime` around it, so it needs an end of its own. */
export const offTheClock = <A, E, R>(wait: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.flatMap(Watches, (watches) => {
    const pause = (change: 1 | -1) =>
      Effect.sync(() => {
        for (const watch of watches) watch.pause(change)
      })
    return Effect.acquireUseRelease(
      pause(1),
      () => wait,
      () => pause(-1),
    )
  })

/** Gives no `result` if the time ran out. `seconds` is what was counted. */
export const withinTime = <A, E, R>(
  most: number,
  work: Effect.Effect<A, E, R>,
): Effect.Effect<{ readonly result: Option.Option<A>; readonly seconds: number }, E, R> =>
  Effect.withFiber((fiber) => {
    const watch = new Stopwatch(fiber.getRef(Clock.Clock))
    const timed = Effect.provideService(Effect.asSome(work), Watches, [...fiber.getRef(Watches), watch])
    // `raceFirst` starts the work first, and no timer if that ends without a wait.
    const raced = Effect.raceFirst(timed, timeUp(watch, most * 1000))
    return Effect.map(raced, (result) => ({ result, seconds: watch.millis / 1000 }))
  })

const timeUp = Effect.fnUntraced(function* (watch: Stopwatch, millis: number) {
  while (watch.millis < millis) {
    yield* Effect.sleep(millis - watch.millis)
    yield* watch.running.await
  }
  yield* noteTimeUp(watch.millis)
  return Option.none<never>()
})
