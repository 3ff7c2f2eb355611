/** Writes a run in one of the formats of `export`. */
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as Stream from "effect/Stream"
import { BadInput, type RunFailed } from "../../core/errors.ts"
import { type Filters, hasFilter } from "../../core/export/selection.ts"
import { choose } from "../../core/problems.ts"
import { notify } from "../../core/progress.ts"
import { exportEvents } from "../charts/tensorboard.ts"
import { readManifest } from "../run/reading.ts"
import { requireAbsent, writeWhole } from "./destination.ts"
import { filteredEpisodes, transcripts } from "./episodes.ts"

interface Asked {
  readonly folder: string
  readonly format: string | undefined
  readonly filters: Filters
  readonly to: string | undefined
  /** Takes each line, when there is no `to`. */
  print(line: string): Effect.Effect<void, RunFailed>
}

const writeFile = <E, R>(to: string, pieces: Stream.Stream<string | Uint8Array, E, R>) =>
  requireAbsent(to).pipe(Effect.andThen(writeWhole(to, pieces)), Effect.andThen(notify(`Wrote ${to}`)))

function writeLines<E, R>(values: Stream.Stream<object, E, R>, { to, print }: Asked) {
  if (to === undefined) return Stream.runForEach(values, (value) => print(JSON.stringify(value)))
  return writeFile(
    to,
    Stream.map(values, (value) => `${JSON.stringify(value)}\n`),
  )
}

const formats: Record<string, (asked: Asked) => Effect.Effect<void, BadInput | RunFailed, FileSystem>> = {
  jsonl: (asked) => writeLines(filteredEpisodes(asked.folder, asked.filters), asked),
  chat: (asked) => writeLines(transcripts(asked.folder, asked.filters), asked),
  parquet: Effect.fnUntraced(function* ({ folder, filters, to }) {
    if (to === undefined) return yield* new BadInput({ message: "--format parquet needs --to FILE." })
    const { add, end } = (yield* Effect.promise(() => import("./parquet.ts"))).encodeParquet()
    yield* writeFile(to, Stream.concat(Stream.map(filteredEpisodes(folder, filters), add), Stream.sync(end)))
  }),
  tensorboard: Effect.fnUntraced(function* ({ folder, filters, to }) {
    if (to === undefined) return yield* new BadInput({ message: "--format tensorboard needs --to FOLDER." })
    if (hasFilter(filters)) {
      return yield* new BadInput({ message: "--format tensorboard takes no filters: its figures are the whole run's." })
    }
    yield* exportEvents(folder, to)
  }),
}

export const exportJob = Effect.fnUntraced(function* (asked: Asked) {
  const isParquet = asked.to?.toLowerCase().endsWith(".parquet")
  const { folder, to } = asked
  const format = asked.format || (isParquet ? "parquet" : "jsonl")
  if (isParquet && ["jsonl", "chat"].includes(format)) {
    return yield* new BadInput({ message: `--format ${format} writes JSON Lines, so ${to} would not be Parquet.` })
  }
  const write = yield* choose("format", formats, format)
  yield* readManifest(folder)
  yield* write(asked)
})
