/** Folders of the host, as lists, digests and tar streams. */
import { createHash } from "node:crypto"
import { createReadStream, lstatSync } from "node:fs"
import { readdir, readlink } from "node:fs/promises"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { create } from "tar"
import { describe, environmentFault, type Fault } from "../../../core/errors.ts"

export interface Entry {
  /** Relative to the tree's folder. */
  readonly path: string
  readonly kind: "file" | "folder" | "link"
  readonly bytes: number
  readonly mode: number
  readonly changed: number
  /** Whether it belongs to this process's user and group. */
  readonly isOurs: boolean
}

export interface Tree {
  readonly folder: string
  readonly entries: ReadonlyArray<Entry>
}

const unreadable = (folder: string) => (error: unknown) =>
  environmentFault(`${folder} cannot be read: ${describe(error)}`)

/** Links are not followed, and a folder that is skipped is not entered. */
async function* walk(folder: string, skip: (path: string) => boolean, under = ""): AsyncGenerator<Entry> {
  for (const name of (await readdir(join(folder, under))).sort()) {
    const path = join(under, name)
    if (skip(path)) continue
    // Through the thread pool this would cost several times as much. Others get their turn at each folder.
    const found = lstatSync(join(folder, path))
    const kind = found.isDirectory() ? "folder" : found.isSymbolicLink() ? "link" : found.isFile() ? "file" : undefined
    const isOurs = found.uid === process.getuid?.() && found.gid === process.getgid?.()
    const bytes = kind === "file" ? found.size : 0
    if (kind) yield { path, kind, bytes, mode: found.mode & 0o7777, changed: found.mtimeMs, isOurs }
    if (kind === "folder") yield* walk(folder, skip, path)
  }
}

/** Stops early once the files add up to more than `mostBytes`. */
export const listTree = (
  folder: string,
  skip: (path: string) => boolean = () => false,
  mostBytes = Number.POSITIVE_INFINITY,
) =>
  Effect.tryPromise({
    try: async () => {
      const entries: Array<Entry> = []
      let bytes = 0
      for await (const entry of walk(folder, skip)) {
        entries.push(entry)
        bytes += entry.bytes
        if (bytes > mostBytes) break
      }
      return { folder, entries, bytes }
    },
    catch: unreadable(folder),
  })

/** Depends on names, modes and contents, and not on times or on where the folder lies. */
export const digestTree = ({ folder, entries }: Tree) =>
  Effect.tryPromise({
    try: async () => {
      const hash = createHash("sha256")
      for (const { path, kind, bytes, mode } of entries) {
        hash.update(JSON.stringify([path, kind, bytes, mode, kind === "link" && (await readlink(join(folder, path)))]))
        if (kind === "file") for await (const chunk of createReadStream(join(folder, path))) hash.update(chunk)
      }
      return hash.digest("hex")
    },
    catch: unreadable(folder),
  })

export const pathsIn = ({ entries }: Tree): Array<string> => entries.map(({ path }) => path)

/** Everything in it belongs to root, unless it is to keep its `owners` and modes. */
export const tarOf = (folder: string, paths: ReadonlyArray<string>, owners = false): Stream.Stream<Uint8Array, Fault> =>
  Stream.suspend(() => {
    const options = { cwd: folder, noDirRecurse: true, portable: !owners, strict: true, maxReadSize: 2 ** 20 }
    // To this library, a name that starts with @ is another archive.
    const names = paths.map((path) => (path.startsWith("@") ? `./${path}` : path))
    return Stream.fromAsyncIterable(create(options, names), unreadable(folder))
  })

/** The folder itself and its entries, named from inside it. */
export const tarOfTree = (tree: Tree): Stream.Stream<Uint8Array, Fault> => tarOf(tree.folder, [".", ...pathsIn(tree)])
