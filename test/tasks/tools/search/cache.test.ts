import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { Progress } from "../../../../core/progress.ts"
import { makeCache } from "../../../../tasks/tools/search/cache.ts"
import { folderWith } from "../../../support/machine.ts"

const MINUTE = { cacheSeconds: 60 }

/** Gives a function that asks, and tells whether the answer had to be fetched. */
const probe = (characters, options = MINUTE) =>
  Effect.map(makeCache(characters), (cache) => (question, found = { text: "x".repeat(800) }) => {
    let isFetched = false
    const fetching = Effect.sync(() => {
      isFetched = true
      return found
    })
    return Effect.map(cache(options, question, fetching), ({ text }) => text === found.text && isFetched)
  })

it.effect("forgets the least recently used, the expired, and every error", () =>
  Effect.gen(function* () {
    const fetches = yield* probe(3500)
    expect((yield* Effect.forEach("abcadacb", (question) => fetches(question))).map(Number).join("")).toBe("11101001")
    yield* TestClock.adjust("61 seconds")
    expect(yield* fetches("b")).toBe(true)
    const error = { text: "404", isError: true }
    expect([yield* fetches("e", error), yield* fetches("e", error)]).toEqual([true, true])
    const uncached = yield* probe(3500, { cacheSeconds: 0 })
    expect([yield* uncached("a"), yield* uncached("a")]).toEqual([true, true])
  }),
)

it.effect("keeps asking while anyone waits, and no longer", () =>
  Effect.gen(function* () {
    const cache = yield* makeCache()
    const log = []
    const slow = Effect.sync(() => log.push("asked")).pipe(
      Effect.andThen(Effect.sleep(1000)),
      Effect.as({ text: "found" }),
      Effect.onInterrupt(() => Effect.sync(() => log.push("stopped"))),
    )
    const ask = (question) => Effect.tap(Effect.forkChild(cache(MINUTE, question, slow)), TestClock.adjust(10))
    const [first, second] = [yield* ask("a"), yield* ask("a")]
    yield* Fiber.interrupt(first)
    yield* TestClock.adjust(1000)
    expect([yield* Fiber.join(second), log]).toEqual([{ text: "found" }, ["asked"]])
    yield* Fiber.interrupt(yield* ask("b"))
    yield* ask("b")
    expect(log).toEqual(["asked", "asked", "stopped", "asked"])
  }),
)

it.effect("finds on disk what another run kept, unless it is damaged, old, or of another version or question", () =>
  Effect.gen(function* () {
    const cacheFolder = folderWith()
    const fetchesAfresh = Effect.flatMap(probe(undefined, { ...MINUTE, cacheFolder }), (fetches) =>
      fetches("?key=hush"),
    )
    expect([yield* fetchesAfresh, yield* fetchesAfresh]).toEqual([true, false])
    const [, file, ...others] = readdirSync(cacheFolder, { recursive: true }).map((name) => join(cacheFolder, name))
    const stored = readFileSync(file, "utf8")
    expect([others, stored.includes("hush")]).toEqual([[], false])
    const changed = [{ version: 2 }, { key: "other" }, { at: -61_000 }].map((change) => ({
      ...JSON.parse(stored),
      ...change,
    }))
    for (const contents of [stored.slice(0, 99), ...changed.map((each) => JSON.stringify(each))]) {
      writeFileSync(file, contents)
      expect(yield* fetchesAfresh).toBe(true)
    }
  }),
)

it.effect("goes on, with one warning, where the disk cannot be written", () =>
  Effect.gen(function* () {
    const fetches = yield* probe(undefined, { ...MINUTE, cacheFolder: join(folderWith({ file: "" }), "file") })
    const notices = []
    const asking = Effect.forEach("aba", (question) => fetches(question))
    expect(yield* Effect.provideService(asking, Progress, (event) => notices.push(event))).toEqual([true, true, false])
    expect(notices).toMatchObject([{ message: expect.stringContaining("not being kept") }])
  }),
)
