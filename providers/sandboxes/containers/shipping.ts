/** Takes the host's scripts and `npx` installs into a container, so that a task's commands work there as written. */
import { basename, isAbsolute } from "node:path"
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Command, SandboxRequest } from "../../../core/environment/sandbox.ts"
import { realPath } from "../host-paths.ts"
import { withoutRunner } from "../package-runners.ts"
import { type Parcel, pack, partsOf } from "../parcels.ts"

/** `uvx` is left alone: what it installs on the host is tied to the host's Python. */
export const withoutNpx = (argv: ReadonlyArray<string>, taskFolder: string) =>
  basename(argv[0] ?? "") === "npx" ? withoutRunner(argv, taskFolder) : Effect.succeed(argv)

interface Shipment {
  /** Tar archives, each to be unpacked into the same folder. */
  readonly archives: ReadonlyArray<Stream.Stream<Uint8Array>>
  /** Words that name a script beside the task, unless the work folder has one of that name. */
  readonly doubtful: ReadonlyArray<string>
  /** The command, given that folder and the doubtful words that the work folder has. */
  argv(into: string, inWorkFolder: ReadonlyArray<string>): Array<string>
}

export const makeShipping = Effect.gen(function* () {
  const packed = yield* Cache.make({
    capacity: 16,
    lookup: (parcel: Parcel) => Effect.flatMap(pack(parcel), Stream.runCollect),
  })

  return Effect.fnUntraced(function* (command: Command, request: SandboxRequest) {
    const { argv, author } = command
    const words = author === "server" ? yield* withoutNpx(argv, request.folder) : argv
    const parts = partsOf({ ...command, argv: words }, request).map((part, index) => {
      if (index > 0 || words === argv) return part
      // A program that `npx` installed needs all that was installed with it.
      const install = realPath(part.path.replace(/\/node_modules\/\.bin\/.*/, ""))
      return { ...part, parcel: { path: install, isScript: false, hidden: [] } }
    })
    const archives = yield* Effect.forEach(
      parts.flatMap(({ parcel }) => parcel ?? []),
      (parcel) => Cache.get(packed, parcel),
    )
    const shipment: Shipment = {
      archives: archives.map((chunks) => Stream.fromIterable(chunks)),
      doubtful: parts.filter(({ parcel, word }) => parcel && !isAbsolute(word)).map(({ word }) => word),
      argv: (into, inWorkFolder) =>
        parts.map(({ word, flag, path, parcel }) =>
          parcel && !inWorkFolder.includes(word) ? `${flag}${into}${realPath(path)}` : word,
        ),
    }
    return shipment
  })
})
