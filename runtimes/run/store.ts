/** A run as a folder. Logs are only appended to, so a killed run loses at most the line that it was writing. */
import { appendFile, rm } from "node:fs/promises"
import { join, resolve } from "node:path"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { describe, RunFailed } from "../../core/errors.ts"
import { PastBefore } from "../../core/run/outside.ts"
import { Past } from "../../core/run/past.ts"
import type { Manifest } from "../../core/run/record.ts"
import { RunStore } from "../../core/run/run-store.ts"
import { makeFolder } from "../../providers/host/folders.ts"
import { inBatches } from "./batches.ts"
import { beginCheckpoint, clearUnfinished, finishCheckpoint, latestCheckpoint } from "./checkpoints.ts"
import { flush, writeJson } from "./files.ts"
import { RUNS, requireFree, runPrefix } from "./finding.ts"
import { lineEncoder } from "./line-encoder.ts"
import { type Lock, lockRun } from "./lock.ts"
import { rewind } from "./rewind.ts"

/** With a lock that is `held`, the folder holds the run already, and it is taken back to where it can go on from. */
export const openStore = Effect.fnUntraced(function* (manifest: Manifest, held?: Lock) {
  const stamp = manifest.startedAt.replace(/[-:]|\..*/g, "").replace("T", "-")
  const name = `${runPrefix(manifest.tasks)}${stamp}-${crypto.randomUUID().slice(0, 4)}`
  const folder = resolve(manifest.settings.out ?? join(RUNS, name))
  const onDisk = <A>(work: () => Promise<A>) =>
    Effect.tryPromise({
      try: work,
      catch: (error) => new RunFailed({ message: `The run cannot be written to ${folder}: ${describe(error)}` }),
    }).pipe(Effect.uninterruptible)

  yield* onDisk(async () => makeFolder(folder))
  const lock = held ?? (yield* lockRun(folder))
  // Again, since another run may have taken the folder while this one loaded its model.
  if (!held) yield* requireFree(folder)
  const { command, settings, isolation } = manifest
  // An outside trainer keeps the checkpoints, and has yet to show which it goes on from.
  const past =
    command === "train" && settings.trainer !== "local"
      ? new PastBefore(Number.POSITIVE_INFINITY)
      : new Past(command, yield* latestCheckpoint(folder), isolation.sharedServers.length > 0)
  yield* onDisk(async () => {
    await clearUnfinished(folder)
    await rewind(folder, past)
    await rm(join(folder, "summary.json"), { force: true })
    await writeJson(join(folder, "run.json"), manifest)
  })

  const oneAtATime = yield* Semaphore.make(1)
  const unflushed = new Set<string>()
  // A write that fails may leave half a line, and one after it would bury that in the middle of the log.
  let broken: RunFailed | undefined
  const write = (work: () => Promise<void>) =>
    Effect.suspend(() => {
      if (lock.isLost()) return new RunFailed({ message: `Another process has taken over ${folder}, or removed it.` })
      return broken ?? Effect.tapError(onDisk(work), (error) => Effect.sync(() => (broken = error)))
    }).pipe(oneAtATime.withPermit)

  const encode = lineEncoder()
  const append = inBatches((take: () => Arr.NonEmptyReadonlyArray<{ readonly log: string; readonly text: string }>) =>
    write(async () => {
      // In their order, also between logs: a toolset comes before the episodes that name it.
      for (const lines of Arr.groupWith(take(), (a, b) => a.log === b.log)) {
        const file = join(folder, `${lines[0].log}.jsonl`)
        unflushed.add(file)
        await appendFile(file, encode(lines.map(({ text }) => text)))
      }
    }),
  )

  return RunStore.of({
    folder,
    modelFolder: join(folder, "model"),
    past,
    append: (log, line) => Effect.suspend(() => append({ log, text: JSON.stringify(line) })),
    commit: Effect.fnUntraced(
      function* (checkpoint, fill) {
        const partial = yield* onDisk(() => beginCheckpoint(folder))
        yield* fill(partial)
        yield* write(async () => {
          await Promise.all([...unflushed].map(flush))
          unflushed.clear()
        })
        yield* onDisk(() => finishCheckpoint(folder, partial, checkpoint, manifest.settings.keepCheckpoints))
      },
      Effect.ensuring(Effect.ignore(onDisk(() => clearUnfinished(folder)))),
    ),
    finish: (summary) => write(() => writeJson(join(folder, "summary.json"), summary)),
  })
})
