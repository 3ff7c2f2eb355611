/** An export's file is whole or absent, and replaces nothing. */
import { existsSync } from "node:fs"
import { open, rm } from "node:fs/promises"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { BadInput, describe, RunFailed } from "../../core/errors.ts"
import { makeFolder } from "../../providers/host/folders.ts"
import { moveIntoPlace } from "../run/files.ts"

export const requireAbsent = (path: string): Effect.Effect<void, BadInput> =>
  Effect.suspend(() =>
    existsSync(path)
      ? new BadInput({ message: `--to: ${path} exists, and an export overwrites nothing.` })
      : Effect.void,
  )

export const writeWhole = Effect.fnUntraced(function* <E, R>(
  file: string,
  pieces: Stream.Stream<string | Uint8Array, E, R>,
) {
  const partial = `${file}.${crypto.randomUUID().slice(0, 8)}.partial`
  const onDisk = <A>(work: () => Promise<A>) =>
    Effect.tryPromise({
      try: work,
      catch: (error) => new RunFailed({ message: `${file} cannot be written: ${describe(error)}` }),
    }).pipe(Effect.uninterruptible)
  yield* onDisk(async () => makeFolder(dirname(file)))
  const handle = yield* Effect.acquireRelease(
    onDisk(() => open(partial, "wx")),
    (handle) => Effect.ignore(onDisk(() => handle.close().finally(() => rm(partial, { force: true })))),
  )
  yield* Stream.runForEach(pieces, (piece) => (piece.length > 0 ? onDisk(() => handle.appendFile(piece)) : Effect.void))
  yield* requireAbsent(file)
  yield* onDisk(() => moveIntoPlace(partial, file))
}, Effect.scoped)
