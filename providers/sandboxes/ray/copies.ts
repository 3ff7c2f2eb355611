/** A node uses a task's scripts in place if it has the same ones, as on a shared file system, and else gets a copy. */
import { statSync } from "node:fs"
import { basename, dirname, isAbsolute, join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type * as Stream from "effect/Stream"
import type { Command, SandboxRequest } from "../../../core/environment/sandbox.ts"
import type { Fault } from "../../../core/errors.ts"
import { digestOf } from "../../host/installs.ts"
import { listTree } from "../containers/trees.ts"
import { attempt, isFolder, isTooWide, isWithin, realPath, SCRIPT } from "../host-paths.ts"
import { type Part, pack, partsOf } from "../parcels.ts"
import type { Calls } from "./calls.ts"

type Author = NonNullable<Command["author"]>

/** A server must not find what only an evaluator's command names, so each has copies of its own. */
export const copiesFor = (copies: string, author: Author): string => join(copies, author)

const NOT_OWN_CODE = /^\.|^(node_modules|__pycache__|runs)$/

/** The sizes and times of what lies at `path`, and for a script those of the code beside it. Empty if nothing does. */
export const fingerprintOf = Effect.fnUntraced(function* (path: string, isScript: boolean) {
  const real = realPath(path)
  const found = attempt(() => statSync(real))
  if (!found) return ""
  const folder = isScript ? dirname(real) : real
  const listing =
    isFolder(folder) && !isTooWide(folder) && listTree(folder, (entry) => NOT_OWN_CODE.test(basename(entry)))
  const { entries } = listing ? yield* Effect.orElseSucceed(listing, () => ({ entries: [] })) : { entries: [] }
  const files = [
    ...(found.isFile() ? [{ path: "", bytes: found.size, changed: found.mtimeMs }] : []),
    ...entries.filter((entry) => entry.kind === "file" && (!isScript || SCRIPT.test(entry.path))),
  ]
  return digestOf(files.map(({ path, bytes, changed }) => [path, bytes, Math.floor(changed / 1000)]))
})

/** Where a node keeps copies, and the calls that ask for one and add one. */
interface Shelf {
  readonly copies: string
  has(file: Calls["has"][0]): Effect.Effect<boolean, Fault>
  keep(author: Author, archive: Stream.Stream<Uint8Array, Fault>): Effect.Effect<unknown, Fault>
}

const MOST_KNOWN = 100_000

/** Gives a command as one node is to run it, once that has all that the command names. */
export function makeCopier({ copies, has, keep }: Shelf) {
  const oneAtATime = Semaphore.makeUnsafe(1)
  const known = new Map<string, boolean>()
  const once = (key: string, find: Effect.Effect<boolean, Fault>) => {
    const unlessKnown = (work: Effect.Effect<boolean, Fault>) =>
      Effect.suspend(() => (known.has(key) ? Effect.succeed(known.get(key) === true) : work))
    const note = (found: boolean) => {
      if (known.size >= MOST_KNOWN) known.clear()
      known.set(key, found)
      return found
    }
    return unlessKnown(oneAtATime.withPermit(unlessKnown(Effect.map(find, note))))
  }

  return Effect.fnUntraced(function* (command: Command, request: SandboxRequest) {
    const { author } = command
    if (!author) return command
    const [parts, folder] = [partsOf(command, request), realPath(request.folder)]
    /** Such as an interpreter: the node's own will do. */
    const isProgram = (part: Part) => part === parts[0] && !isWithin(part.parcel?.path ?? "", folder)
    const isThere = (part: Part) => {
      const { path, parcel: { isScript = false } = {} } = part
      const mine = isProgram(part) ? Effect.undefined : fingerprintOf(path, isScript)
      return once(
        `has ${path}`,
        Effect.flatMap(mine, (fingerprint) => has({ path, isScript, fingerprint })),
      )
    }
    const named = parts.filter(({ parcel }) => parcel)
    const there = yield* Effect.filter(named, isThere)
    if (there.length === named.length) return command

    const into = copiesFor(copies, author)
    const argv = yield* Effect.forEach(parts, (part) => {
      const { word, flag, path, parcel } = part
      if (!parcel) return Effect.succeed(word)
      if (isProgram(part) && there.includes(part)) return Effect.succeed(path)
      const send = Effect.as(
        Effect.flatMap(pack(parcel), (archive) => keep(author, archive)),
        true,
      )
      // A relative word stays so, since a file of that name in the work folder comes first.
      const staysRelative = !flag && !isAbsolute(word) && resolve(folder, word) === parcel.path
      return Effect.as(once(`${author} ${parcel.path}`, send), staysRelative ? word : flag + join(into, parcel.path))
    })
    return { ...command, argv, folder: join(into, folder) } satisfies Command
  })
}
