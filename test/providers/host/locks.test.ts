/** A cache that several machines share. */
import { lstatSync, lutimesSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { holdLock } from "../../../providers/host/locks.ts"
import { folderWith } from "../../support/machine.ts"

it.effect("another machine's lock is respected while it is touched, and taken once that has stopped", () =>
  Effect.gen(function* () {
    const [lock, older] = ["lock", "older"].map((name) => join(folderWith(), name))
    symlinkSync("1@elsewhere@touches", lock)
    symlinkSync("1@elsewhere", older)
    for (const minute of [1, 2, 3, 4]) {
      lutimesSync(lock, minute, minute)
      expect([yield* holdLock(lock), yield* holdLock(older)]).toEqual([false, false])
      yield* TestClock.adjust("100 seconds")
    }
    yield* TestClock.adjust("30 seconds")
    expect([yield* holdLock(lock), yield* holdLock(older)]).toEqual([true, false])

    lutimesSync(lock, 1, 1)
    yield* TestClock.adjust("10 seconds")
    expect(lstatSync(lock).mtimeMs).toBeGreaterThan(1000)
  }),
)

it.effect("fails, and does not hang, where the cache's folder cannot be made", () =>
  Effect.map(Effect.flip(holdLock("/proc/none/cache/lock")), ({ cause }) => expect(cause.path).toMatch(/^\/proc/)),
)
