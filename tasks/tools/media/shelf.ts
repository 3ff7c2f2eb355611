/** An episode's numbered images or sounds: those that it was given, and then those that it made. */
import { existsSync } from "node:fs"
import { readFile, stat } from "node:fs/promises"
import { resolve } from "node:path"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import * as z from "zod"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { describe, environmentFault, type Fault } from "../../../core/errors.ts"
import type { Problem } from "../../../core/problems.ts"
import { Bytes } from "../../../core/task/fields.ts"
import { isPath } from "../../../core/task/prompt-images.ts"
import type { Commons } from "../../../core/tools/commons.ts"

/** The agent's own mistake, or a limit that it ran into. */
export class Refused extends Data.TaggedError("Refused")<{ readonly message: string }> {}

export const refuse = (message: string) => new Refused({ message })

/** Paths or `data:` URLs. */
export const Sources = z.union([z.string().transform((one) => [one]), z.array(z.string())], {
  error: "must be a list of paths or data: URLs.",
})

export const KeptBytes = Bytes.prefault("64M")

/** Of one file, and of one sound once it is decoded. */
export const MOST_BYTES = 2 ** 29

const isData = (source: string): boolean => source.startsWith("data:")

/** Nothing for a `data:` URL or an address. */
export function pathOf(source: string, folder: string): string | undefined {
  const path = source.replace(/^file:\/\//, "")
  return isPath(path) ? resolve(folder, path) : undefined
}

export const problemsWith = (key: string, sources: ReadonlyArray<string> = [], folder: string): Array<Problem> =>
  sources.flatMap((source, index) => {
    const path = pathOf(source, folder)
    if (path === undefined ? isData(source) : existsSync(path)) return []
    return [{ path: [key, index], message: path ? `${path} does not exist.` : "must be a path or a data: URL." }]
  })

/** An address is not named, since it may hold a secret. */
export const unusable = (source: string, why: string): Fault =>
  environmentFault(`${pathOf(source, ".") ? source : "A URL that the tool was given"} cannot be used: ${why}`)

export const bytesOf = (source: string, folder: string): Effect.Effect<Buffer, Fault> =>
  Effect.tryPromise({
    async try(signal) {
      if (isData(source)) return Buffer.from(source.slice(source.indexOf(",") + 1), "base64")
      const path = pathOf(source, folder)
      if (!path) throw new Error("it is neither a path nor a data: URL.")
      const found = await stat(path)
      if (!found.isFile() || found.size > MOST_BYTES) throw new Error("it is not a file of at most 512M.")
      return readFile(path, { signal })
    },
    catch: (error) => unusable(source, describe(error)),
  })

export class Shelf {
  readonly #sources: Array<string>
  #room: number

  constructor(given: ReadonlyArray<string>, room: number) {
    this.#sources = [...given]
    this.#room = room
  }

  get count(): number {
    return this.#sources.length
  }

  /** From 1. */
  at(number: number | undefined): string | undefined {
    return this.#sources[(number ?? 0) - 1]
  }

  /** Refuses before the work is done, where its size is known. */
  checkRoom(characters: number): Effect.Effect<void, Refused> {
    return characters > this.#room ? refuse("This episode has no room for more output.") : Effect.void
  }

  /** Gives the first one's number. */
  add(urls: ReadonlyArray<string>): Effect.Effect<number, Refused> {
    const characters = urls.reduce((sum, url) => sum + url.length, 0)
    return Effect.map(this.checkRoom(characters), () => {
      this.#room -= characters
      return this.#sources.push(...urls) - urls.length + 1
    })
  }
}

/** Decoded files are large, so only a few are held at once, by all episodes together. */
export const decodingTurns = Effect.fnUntraced(function* (commons: Commons["Service"], tool: string) {
  const slots = yield* commons.shared(`${tool} turns`, Semaphore.make(4))
  return <A, E>(work: Effect.Effect<A, E>) =>
    Effect.scoped(
      Effect.andThen(
        offTheClock(Effect.acquireRelease(slots.take(1), () => slots.release(1), { interruptible: true })),
        work,
      ),
    )
})
