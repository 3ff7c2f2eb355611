/** A run as a folder. Logs are only appended to, so a killed run loses at most the line that it was writing. */
import { existsSync, readdirSync, statSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import * as z from "zod"
import { BadInput, describe, RunFailed } from "../core/errors.ts"
import { notify } from "../core/progress.ts"
import { type ExportedEpisode, FORMAT_VERSION, type Manifest } from "../core/run/record.ts"
import { RunStore } from "../core/run/run-store.ts"
import { readDocument } from "../tasks/document.ts"

export const RUNS = "runs"

export function requireFree(folder: string): Effect.Effect<void, BadInput> {
  const taken = existsSync(folder) && (!statSync(folder).isDirectory() || readdirSync(folder).length > 0)
  return taken ? new BadInput({ message: `--out: ${folder} is not empty, and a run overwrites nothing.` }) : Effect.void
}

export const createRun = Effect.fnUntraced(function* (manifest: Manifest) {
  const fs = yield* FileSystem
  const stamp = manifest.startedAt.replace(/[-:]|\..*/g, "").replace("T", "-")
  const name = `${manifest.tasks.replace(/[^\w.-]+/g, "-")}-${stamp}-${crypto.randomUUID().slice(0, 4)}`
  const folder = resolve(manifest.settings.out ?? join(RUNS, name))
  const writing = Effect.mapError(
    (error: Error) => new RunFailed({ message: `The run cannot be written to ${folder}: ${describe(error)}` }),
  )
  const write = (file: string, text: string, flag: "wx" | "a") =>
    fs.writeFileString(join(folder, file), `${text}\n`, { flag }).pipe(Effect.uninterruptible, writing)

  yield* writing(fs.makeDirectory(folder, { recursive: true }))
  yield* write("run.json", JSON.stringify(manifest, null, 2), "wx")
  const oneAtATime = yield* Semaphore.make(1)
  return RunStore.of({
    folder,
    modelFolder: join(folder, "model"),
    append: (log, line) => oneAtATime.withPermit(write(`${log}.jsonl`, JSON.stringify(line), "a")),
    finish: (summary) => write("summary.json", JSON.stringify(summary, null, 2), "wx"),
  })
})

const Versioned = z.object({ formatVersion: z.int().positive() })

const requireReadable = Effect.fnUntraced(function* (folder: string) {
  const file = join(folder, "run.json")
  if (!existsSync(file)) return yield* new BadInput({ message: `${folder} is not a run: it has no run.json.` })
  const version = Versioned.safeParse((yield* readDocument(file)).value).data?.formatVersion
  if (version === FORMAT_VERSION) return
  const advice =
    version === undefined ? "has no formatVersion." : `is in format ${version}. Upgrade Tiltyard to read it.`
  return yield* new BadInput({ message: `${file} ${advice}` })
})

/** A run's episodes, in the order in which they ended. The run may be live, or may have been killed. */
export const readEpisodes = (folder: string): Stream.Stream<ExportedEpisode, BadInput, FileSystem> =>
  Effect.gen(function* () {
    yield* requireReadable(folder)
    const file = join(folder, "episodes.jsonl")
    if (!existsSync(file)) return Stream.empty
    let unfinished = ""
    let number = 0
    const parse = (line: string) =>
      Effect.try({
        try: (): ExportedEpisode => {
          number++
          return JSON.parse(line)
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
        const lines = (unfinished + text).split("\n")
        unfinished = lines.pop() ?? ""
        return lines
      }),
      Stream.flattenIterable,
      Stream.mapEffect(parse),
      Stream.onEnd(warn),
    )
  }).pipe(Stream.unwrap)
