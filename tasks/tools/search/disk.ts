/**
 * The search cache on disk, which runs may share. A key has one of 2^18 files, and displaces what was there, so the folder
 * is bounded with no index and no lock.
 */
import { readFile, rename, rm, writeFile } from "node:fs/promises"
import { dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import * as z from "zod"
import { describe } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import { makeFolder } from "../../../providers/host/folders.ts"

export interface Entry {
  /** When it was fetched, in milliseconds since 1970. */
  readonly at: number
  readonly text: string
}

const VERSION = 1
const LARGEST = 64 * 2 ** 10

const Stored = z.object({ version: z.literal(VERSION), key: z.string(), at: z.number(), text: z.string() })

const pathOf = (folder: string, key: string): string =>
  join(folder, key.slice(0, 2), `${Number.parseInt(key.slice(2, 5), 16) % 1024}.json`)

export function makeDisk() {
  let hasWarned = false
  return {
    /** A file that is damaged, or of another version, is a miss. */
    read: (folder: string, key: string): Effect.Effect<Entry | undefined> =>
      Effect.tryPromise(async () => Stored.parse(JSON.parse(await readFile(pathOf(folder, key), "utf8")))).pipe(
        Effect.map((stored) => (stored.key === key ? stored : undefined)),
        Effect.orElseSucceed(() => undefined),
      ),

    write: (folder: string, key: string, entry: Entry): Effect.Effect<void> =>
      Effect.tryPromise({
        async try() {
          const contents = Buffer.from(JSON.stringify({ version: VERSION, key, ...entry }))
          if (contents.length > LARGEST) return
          const path = pathOf(folder, key)
          const draft = `${path}.${crypto.randomUUID()}`
          makeFolder(dirname(path))
          await writeFile(draft, contents)
            .then(() => rename(draft, path))
            .finally(() => rm(draft, { force: true }))
        },
        catch: describe,
      }).pipe(
        Effect.catch((why) => {
          if (hasWarned) return Effect.void
          hasWarned = true
          return notify(`Searches are not being kept in ${folder}: ${why}`)
        }),
      ),
  }
}
