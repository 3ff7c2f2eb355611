/**
 * Left alone, V8 and JavaScriptCore let a heap grow to twice what is live, or more, between full collections. Episodes
 * that wait at the engine live long, so with thousands of them that is gigabytes. These have it collected sooner.
 */
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

declare const Bun: { gc(force: boolean): void } | undefined

/** Gives a function to call often while episodes move. */
export const keepHeapSmall: Effect.Effect<() => void, never, Scope.Scope> = Effect.suspend(() => {
  if (typeof Bun !== "undefined") return Effect.succeed(collectOnGrowth(() => Bun.gc(true)))
  if ("Deno" in globalThis) return Effect.succeed(collectOnGrowth(denoCollector(), YOUNG))
  const isLeft = process.execArgv.some((flag) => /heap.growing.percent/.test(flag))
  return Effect.as(isLeft ? Effect.void : Effect.acquireRelease(countRun(1), () => countRun(-1)), () => {})
})

let runs = 0

/** The flag is the whole process's, so it is put back after the last run. With 0, V8 chooses. */
const countRun = (change: 1 | -1) =>
  Effect.sync(() => {
    runs += change
    setFlagsFromString(`--heap-growing-percent=${runs > 0 ? 10 : 0}`)
  })

/** Of V8's flags, a running Deno heeds only this one. An older Deno ignores it too, and is left as it is. */
function denoCollector(): () => void {
  setFlagsFromString("--expose-gc")
  const collect: () => void = runInNewContext("globalThis.gc ?? (() => {})")
  setFlagsFromString("--no-expose-gc")
  return collect
}

/** The RSS from which on the heap is watched. */
const LARGE = 290e6
/** V8 gives back up to this much of its young generation at a full collection, and soon takes it again. That is no growth. */
const YOUNG = 100e6
const LOOK_EVERY = 128

/** For where that flag cannot be set. No timer would fire while thousands of replies come at once. */
function collectOnGrowth(collect: () => void, slack = 0) {
  let [calls, after] = [0, LARGE]
  return (): void => {
    if (++calls % LOOK_EVERY > 0 || process.memoryUsage.rss() < 1.04 * after + slack) return
    collect()
    after = Math.max(LARGE, process.memoryUsage.rss())
  }
}
