/** One cache for all search tools and episodes. Equal questions in flight are asked once, and a failure is never kept. */
import { createHash } from "node:crypto"
import { resolve } from "node:path"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as z from "zod"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import type { Fault } from "../../../core/errors.ts"
import type { Site } from "../../../core/tools/builtin.ts"
import { type Entry, makeDisk } from "./disk.ts"

export interface Found {
  readonly text: string
  readonly isError?: boolean
}

export const cacheFields = {
  cacheSeconds: z.number().min(0).default(86_400),
  cacheFolder: z.string().min(1).optional(),
}

interface CacheOptions {
  readonly cacheSeconds: number
  readonly cacheFolder?: string | undefined
}

/** Another episode's searches are in it. */
export const cacheFiles = ({ cacheFolder }: CacheOptions): Array<string> => (cacheFolder ? [cacheFolder] : [])

const CHARACTERS = 64 * 2 ** 20

const weight = ({ text }: Entry): number => text.length + 200

export const makeCache = Effect.fnUntraced(function* (characters = CHARACTERS) {
  const scope = yield* Effect.scope
  const disk = makeDisk()
  /** The least recently used comes first. */
  const entries = new Map<string, Entry>()
  const flights = new Map<string, { readonly fiber: Fiber.Fiber<Found, Fault>; waiting: number }>()
  let held = 0

  function forget(key: string): void {
    const entry = entries.get(key)
    if (entry) held -= weight(entry)
    entries.delete(key)
  }

  function keep(key: string, entry: Entry): Found {
    forget(key)
    entries.set(key, entry)
    held += weight(entry)
    if (held > characters)
      for (const oldest of entries.keys()) {
        forget(oldest)
        if (held <= characters * 0.9) break
      }
    return { text: entry.text }
  }

  /** The work has a fiber of its own, which lasts while anyone waits for it. */
  const joining = (key: string, work: Effect.Effect<Found, Fault>) =>
    Effect.acquireUseRelease(
      Effect.gen(function* () {
        const flight = flights.get(key) ?? {
          fiber: yield* Effect.forkIn(Effect.interruptible(work), scope),
          waiting: 0,
        }
        flights.set(key, flight)
        flight.waiting++
        return flight
      }),
      ({ fiber }) => Fiber.join(fiber),
      (flight) =>
        Effect.suspend(() => {
          if (--flight.waiting > 0) return Effect.void
          flights.delete(key)
          return Fiber.interrupt(flight.fiber)
        }),
    )

  /** `question` is JSON that holds all that the answer depends on. */
  return Effect.fnUntraced(function* (
    { cacheSeconds, cacheFolder }: CacheOptions,
    question: unknown,
    ask: Effect.Effect<Found, Fault>,
  ) {
    if (cacheSeconds === 0) return yield* ask
    const key = createHash("sha256").update(JSON.stringify(question)).digest("hex")
    const since = (yield* Clock.currentTimeMillis) - cacheSeconds * 1000
    const known = entries.get(key)
    if (known && known.at > since) return keep(key, known)
    const find = Effect.gen(function* () {
      const stored = cacheFolder ? yield* disk.read(cacheFolder, key) : undefined
      if (stored && stored.at > since) return keep(key, stored)
      const found = yield* ask
      if (found.isError) return found
      // A copy, since a slice of a string keeps the whole of it alive.
      const entry = { at: yield* Clock.currentTimeMillis, text: structuredClone(found.text) }
      if (cacheFolder) yield* disk.write(cacheFolder, key, entry)
      return keep(key, entry)
    })
    return yield* joining(key, find)
  })
})

/** The wait for an answer is off the clock. */
export const openCache = Effect.fnUntraced(function* ({ cacheSeconds, cacheFolder }: CacheOptions, site: Site) {
  const cache = yield* site.commons.shared("search cache", makeCache())
  const options = { cacheSeconds, cacheFolder: cacheFolder && resolve(site.folder, cacheFolder) }
  return (question: unknown, ask: Effect.Effect<Found, Fault>) => offTheClock(cache(options, question, ask))
})
