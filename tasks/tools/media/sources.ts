/** Where an image or a sound is: at a path, or in a `data:` URL. One that cannot be read is a fault. */
import { existsSync } from "node:fs"
import { readFile, stat } from "node:fs/promises"
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as z from "zod"
import { describe, environmentFault, type Fault } from "../../../core/errors.ts"
import type { Problem } from "../../../core/problems.ts"
import { isPath } from "../../../core/task/prompt-images.ts"

/** Paths or `data:` URLs. */
export const Sources = z.union([z.string().transform((one) => [one]), z.array(z.string())], {
  error: "must be a list of paths or data: URLs.",
})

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
