/** Reads a run's folder. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Stream from "effect/Stream"
import * as z from "zod"
import { BadInput, describe } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import { FORMAT_VERSION, type Manifest } from "../../core/run/record.ts"
import type { Logs } from "../../core/run/run-store.ts"
import { fromStored } from "../../core/run/stored-episode.ts"
import { readDocument } from "../../tasks/document.ts"

const Versioned = z.object({ formatVersion: z.int().positive() })

export const readManifest = Effect.fnUntraced(function* (folder: string) {
  const file = join(folder, "run.json")
  if (!existsSync(file)) return yield* new BadInput({ message: `${folder} is not a run: it has no run.json.` })
  const { value } = yield* readDocument(file)
  const version = Versioned.safeParse(value).data?.formatVersion
  if (version === FORMAT_VERSION) return value as Manifest
  const advice =
    version === undefined ? "has no formatVersion." : `is in format ${version}. Upgrade Tiltyard to read it.`
  return yield* new BadInput({ message: `${file} ${advice}` })
})

/** A run's episodes, in the order in which they ended. The run may be live, or may have been killed. */
export const readEpisodes = (folder: string) => readLines(folder, "episodes", fromStored)

/** The same, as they are stored. */
export const readStored = (folder: string) => readLog(folder, "episodes")

/** The lines of any of its logs. One that it lacks is empty. */
export const readLog = <Log extends keyof Logs>(folder: string, log: Log) => readLines(folder, log, (line) => line)

const readLines = <Log extends keyof Logs, A>(
  folder: string,
  log: Log,
  read: (line: Logs[Log]) => A,
): Stream.Stream<A, BadInput, FileSystem> =>
  Effect.gen(function* () {
    yield* readManifest(folder)
    const file = join(folder, `${log}.jsonl`)
    if (!existsSync(file)) return Stream.empty
    let unfinished = ""
    let number = 0
    const parse = (line: string) =>
      Effect.try({
        try: () => {
          number++
          return read(JSON.parse(line))
        },
        catch: (error) => new BadInput({ message: `${file}:${number}: this line is damaged: ${describe(error)}` }),
      })
    const warn = Effect.suspend(() =>
      unfinished ? notify(`${file}: left out the unfinished last line.`) : Effect.void,
    )
    return (yield* FileSystem).stream(file).pipe(
      Stream.mapError((error) => new BadInput({ message: `${file}: ${describe(error)}` })),
      Stream.decodeText(),
      Stream.map((text) => {
        const lines = text.split("\n")
        lines[0] = unfinished + lines[0]
        unfinished = lines.pop() ?? ""
        return lines
      }),
      Stream.flattenIterable,
      Stream.mapEffect(parse),
      Stream.onEnd(warn),
    )
  }).pipe(Stream.unwrap)
