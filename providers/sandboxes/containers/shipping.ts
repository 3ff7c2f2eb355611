/** Takes the host's scripts and `npx` installs into a container, so that a task's commands work there as written. */
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path"
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Command, SandboxRequest } from "../../../core/environment/sandbox.ts"
import { environmentFault } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import { exists, isFolder, isTooWide, isWithin, realPath, SCRIPT, secretsAmong } from "../host-paths.ts"
import { withoutRunner } from "../package-runners.ts"
import { listTree, tarOf } from "./trees.ts"

const MOST_BYTES = 256 * 2 ** 20
/** A path under these is the image's, even if the host has one like it. */
const SYSTEM = /^\/(usr|bin|sbin|lib\w*|opt|etc|srv|app)\//
const FLAG = /^--?[\w-]+=/

/** `uvx` is left alone: what it installs on the host is tied to the host's Python. */
export const withoutNpx = (argv: ReadonlyArray<string>, taskFolder: string) =>
  basename(argv[0] ?? "") === "npx" ? withoutRunner(argv, taskFolder) : Effect.succeed(argv)

interface Parcel {
  readonly path: string
  readonly isScript: boolean
  readonly hidden: ReadonlyArray<string>
}

/** A script goes with the rest of its folder, which it may import. Entries are named from the host's root. */
const pack = Effect.fnUntraced(function* ({ path, isScript, hidden }: Parcel) {
  const folder = isScript ? dirname(path) : path
  let entries = [path]
  if (isFolder(folder) && !isTooWide(folder)) {
    const secret = new Set(secretsAmong([folder, path], hidden))
    const tree = yield* listTree(folder, (entry) => secret.has(join(folder, entry)), MOST_BYTES)
    if (tree.bytes <= MOST_BYTES) entries = [folder, ...tree.entries.map((entry) => join(folder, entry.path))]
    else if (isScript)
      yield* notify(`${folder} holds over 256 MB, so only ${basename(path)} is copied into containers.`)
    else return yield* environmentFault(`${path} holds over 256 MB. Put it in the image, or in sandbox.mounts.`)
  }
  return yield* Stream.runCollect(
    tarOf(
      "/",
      entries.map((entry) => relative("/", entry)),
    ),
  )
})

export interface Shipment {
  /** Tar archives, each to be unpacked into the same folder. */
  readonly archives: ReadonlyArray<Stream.Stream<Uint8Array>>
  /** Words that name a script beside the task, unless the work folder has one of that name. */
  readonly doubtful: ReadonlyArray<string>
  /** The command, given that folder and the doubtful words that the work folder has. */
  argv(into: string, inWorkFolder: ReadonlyArray<string>): Array<string>
}

export const makeShipping = Effect.gen(function* () {
  const packed = yield* Cache.make({ capacity: 16, lookup: pack })

  return Effect.fnUntraced(function* ({ argv, author }: Command, request: SandboxRequest) {
    const words = author === "server" ? yield* withoutNpx(argv, request.folder) : argv
    const onHost = (paths: ReadonlyArray<string>) => paths.map((path) => resolve(request.folder, path))
    const [mounts, hidden] = [onHost(request.mounts ?? []), onHost(request.hidden)]

    const parts = words.map((word, index) => {
      const flag = FLAG.exec(word)?.[0] ?? ""
      const written = word.slice(flag.length)
      const path = resolve(request.folder, written)
      if (index === 0 && words !== argv) {
        return {
          word,
          flag,
          path,
          parcel: { path: realPath(path.replace(/\/node_modules\/\.bin\/.*/, "")), isScript: false, hidden: [] },
        }
      }
      const isCode = index === 0 ? written.includes("/") : SCRIPT.test(written)
      const isOfTask =
        isAbsolute(written) && isWithin(path, request.folder) && !isTooWide(path) && request.folder !== "/"
      const isOfServer = author === "server" && isCode && !(isAbsolute(written) && SYSTEM.test(path))
      const ships = author && (isOfTask || isOfServer) && exists(path) && !mounts.some((mount) => isWithin(path, mount))
      return {
        word,
        flag,
        path,
        parcel: ships ? { path: realPath(path), isScript: isCode && !isFolder(path), hidden } : undefined,
      }
    })
    const archives = yield* Effect.forEach(
      parts.flatMap(({ parcel }) => parcel ?? []),
      (parcel) => Cache.get(packed, parcel),
    )
    return {
      archives: archives.map((chunks) => Stream.fromIterable(chunks)),
      doubtful: parts.filter(({ parcel, word }) => parcel && !isAbsolute(word)).map(({ word }) => word),
      argv: (into, inWorkFolder) =>
        parts.map(({ word, flag, path, parcel }) =>
          parcel && !inWorkFolder.includes(word) ? `${flag}${into}${realPath(path)}` : word,
        ),
    } satisfies Shipment as Shipment
  })
})
