/**
 * Left alone, V8 and JavaScriptCore let a heap grow to twice what is live, or more, between full collections. Episodes
 * that wait at the engine live long, so with thousands of them that is gigabytes. A large heap is collected sooner.
 */
import { setFlagsFromString } from "node:v8"
import * as Effect from "effect/Effect"

/** The RSS from which on it pays. */
const LARGE = 600e6
const LOOK_EVERY = 128

declare const Bun: { gc(force: boolean): void } | undefined

/** Gives a function to call often while episodes move. No timer would fire while thousands of replies come at once. */
export const keepHeapSmall = Effect.gen(function* () {
  // Deno fixes V8's flags as it starts.
  if ("Deno" in globalThis) return (): void => {}
  const look = typeof Bun === "undefined" ? yield* onNode : onBun(Bun)
  let calls = 0
  return (): void => {
    if (++calls % LOOK_EVERY === 0) look(process.memoryUsage.rss())
  }
})

/** The flag is the whole process's, so it is put back, and one that the user gave is left alone. */
const onNode = Effect.gen(function* () {
  const grow = (percent: number) => setFlagsFromString(`--heap-growing-percent=${percent}`)
  const isGiven = process.execArgv.some((flag) => /heap.growing.percent/.test(flag))
  let isSet = false
  yield* Effect.addFinalizer(() => Effect.sync(() => isSet && grow(0)))
  return (rss: number): void => {
    if (isSet || isGiven || rss < LARGE) return
    isSet = true
    grow(10)
  }
})

/** JavaScriptCore has no such flag. */
function onBun(bun: NonNullable<typeof Bun>) {
  let after = LARGE
  return (rss: number): void => {
    if (rss < 1.04 * after) return
    bun.gc(true)
    after = Math.max(LARGE, process.memoryUsage.rss())
  }
}
