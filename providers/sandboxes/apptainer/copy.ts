/** A Dockerfile's COPY and ADD, into an image's folder. */
import { lstatSync, mkdtempSync, statSync } from "node:fs"
import { basename, join, matchesGlob, posix } from "node:path"
import * as Effect from "effect/Effect"
import { environmentFault } from "../../../core/errors.ts"
import { runOnHost } from "../../host/spawn.ts"
import { type Entry, listTree, type Tree } from "../containers/trees.ts"
import { isFolder, isWithin } from "../host-paths.ts"
import { onDisk } from "../site.ts"
import { copyEntry, inRoot } from "./root-folder.ts"

interface Copy {
  /** The build's context, or the folder of another image. */
  readonly from: Tree | string
  readonly sources: ReadonlyArray<string>
  /** Absolute. With a slash at its end, it is a folder. */
  readonly target: string
  readonly mode: number | undefined
  /** Where to unpack a source that is a tar archive, if it is to be. */
  readonly unpackIn: string | undefined
}

/** What a source names: each file or folder, with what is inside it. */
const find = Effect.fnUntraced(function* (from: Copy["from"], source: string) {
  const pattern = posix.join("/", source).slice(1).replace(/\/$/, "")
  const isGlob = /[*?[]/.test(pattern)
  // Unlike a shell's, Docker's * matches a leading dot.
  const matches = (path: string) =>
    isGlob ? matchesGlob(path.replaceAll(".", "\0"), pattern.replaceAll(".", "\0")) : path === pattern
  if (typeof from === "string" && !isGlob) {
    const path = inRoot(from, pattern)
    if (!lstatSync(path, { throwIfNoEntry: false })) return []
    return [{ path, name: basename(pattern), inside: isFolder(path) ? (yield* listTree(path)).entries : undefined }]
  }
  const { folder, entries } = typeof from === "string" ? yield* listTree(from) : from
  if (pattern === "") return [{ path: folder, name: "", inside: entries }]
  return entries
    .filter(({ path }) => matches(path))
    .map(({ path, kind }) => ({
      path: inRoot(folder, path),
      name: basename(path),
      inside:
        kind === "folder"
          ? entries
              .filter((entry) => entry.path !== path && isWithin(entry.path, path))
              .map((entry) => ({ ...entry, path: entry.path.slice(path.length + 1) }))
          : undefined,
    }))
})

const unpack = Effect.fnUntraced(function* (archive: string, parent: string) {
  const folder = yield* onDisk("A folder cannot be made", () => mkdtempSync(`${parent}/`))
  const { code, stderr } = yield* runOnHost([
    "tar",
    "-x",
    "-p",
    "--no-same-owner",
    "--exclude=dev/*",
    "-f",
    archive,
    "-C",
    folder,
  ])
  if (code === 0) return yield* listTree(folder)
  return yield* environmentFault(`${basename(archive)} cannot be unpacked: ${stderr}`)
})

const ARCHIVE = /\.(tar(\.(gz|bz2|xz|zst))?|t[gx]z|tbz2?)$/

export const copyInto = Effect.fnUntraced(function* (root: string, { from, sources, target, mode, unpackIn }: Copy) {
  const put = (source: string, entry: Pick<Entry, "kind" | "mode">, to: string) =>
    copyEntry(source, { ...entry, mode: mode ?? entry.mode }, root, to)
  const putAll = ({ folder, entries }: Tree) =>
    onDisk(`${target} cannot be written`, () => {
      put(folder, { kind: "folder", mode: 0o755 }, target)
      for (const entry of entries) put(join(folder, entry.path), entry, posix.join(target, entry.path))
    })

  for (const source of sources) {
    const found = yield* find(from, source)
    if (found.length === 0 && !/[*?[]/.test(source)) {
      return yield* environmentFault(
        `there is no ${source} to copy. Files that hold the task's answers are left out of a build.`,
      )
    }
    for (const { path, name, inside } of found) {
      if (inside) yield* putAll({ folder: path, entries: inside })
      else if (unpackIn && ARCHIVE.test(name)) yield* putAll(yield* unpack(path, unpackIn))
      else {
        const to = target.endsWith("/") || isFolder(inRoot(root, target)) ? posix.join(target, name) : target
        yield* onDisk(`${to} cannot be written`, () =>
          put(path, { kind: "file", mode: statSync(path).mode & 0o7777 }, to),
        )
      }
    }
  }
})
