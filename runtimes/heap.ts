/**
 * Left alone, V8 and JavaScriptCore let a heap grow to twice what is live, or more, between full collections. Episodes
 * that wait at the engine live long, so with thousands of them that is gigabytes. These have it collected sooner.
 */
import { setFlagsFromString } from "node:v8"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

declare const Bun: { gc(force: boolean): void } | undefined

/** Gives a function to call often while episodes move. Deno fixes V8's flags as it starts, and is left as it is. */
export const keepHeapSmall: Effect.Effect<() => void, never, Scope.Scope> = Effect.suspend(() => {
  if (typeof Bun !== "undefined") return Effect.succeed(collectOnGrowth(Bun))
  const isLeft = "Deno" in globalThis || process.execArgv.some((flag) => /heap.growing.percent/.test(flag))
  return Effect.as(isLeft ? Effect.void : Effect.acquireRelease(countRun(1), () => countRun(-1)), () => {})
})

let runs = 0

/** The flag is the whole process's, so it is put back after the last run. With 0, V8 chooses. */
const countRun = (change: 1 | -1) =>
  Effect.sync(() => {
    runs += change
    setFlagsFromString(`--heap-growing-percent=${runs > 0 ? 10 : 0}`)
  })

/** The RSS from which on Bun's heap is watched. */
const LARGE = 350e6
const LOOK_EVERY = 128

/** JavaScriptCore has no such flag, and no timer would fire while thousands of replies come at once. */
function collectOnGrowth(bun: NonNullable<typeof Bun>) {
  let [calls, after] = [0, LARGE]
  return (): void => {
    if (++calls % LOOK_EVERY > 0 || process.memoryUsage.rss() < 1.04 * after) return
    bun.gc(true)
    after = Math.max(LARGE, process.memoryUsage.rss())
  }
}
