import { expect, it } from "@effect/vitest"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { Gate } from "../../../core/rollout/gate.ts"

it.effect("gives a place on the moment that it is free, to the lowest rank and then to the earliest", () =>
  Effect.gen(function* () {
    const gate = new Gate(1, () => 0)
    const entries = []
    for (const [name, rank] of Object.entries({ a: 5, b: 2, c: 1, d: 2 })) {
      const enter = Effect.map(Clock.currentTimeMillis, (now) => entries.push(`${name} at ${now}`))
      yield* Effect.forkChild(gate.through(rank, Effect.andThen(enter, Effect.sleep(10))), { startImmediately: true })
    }
    yield* TestClock.adjust(100)
    expect(entries).toEqual(["a at 0", "c at 10", "b at 20", "d at 30"])
  }),
)
