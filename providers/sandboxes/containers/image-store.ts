/**
 * The images that Tiltyard pulled or built, a folder each in the cache. One is made once, across runs too. Over the
 * limit, those that were used longest ago go, and never one that a live run holds.
 */
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as RcMap from "effect/RcMap"
import type * as Scope from "effect/Scope"
import * as z from "zod"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import { makeFolder } from "../../host/folders.ts"
import { inCache, installFolder, installOnce, listInstalls, sealOf, tryLock } from "../../host/installs.ts"
import { isGone, OWNER, removeFolder } from "../../host/spawn.ts"
import { attempt } from "../host-paths.ts"
import type { ImageSource } from "./image-source.ts"

const VERSION = 1

const Stored = z.object({
  version: z.literal(VERSION),
  name: z.string(),
  bytes: z.number(),
  config: z.object({ env: z.record(z.string(), z.string()), workdir: z.string(), user: z.string() }),
})

export type StoredImage = Omit<z.output<typeof Stored>, "version">

/** A mark from another machine, which may share this cache, is believed for this long. */
const MARK_MILLIS = 30 * 86_400_000

const storedIn = (folder: string) => Stored.parse(JSON.parse(readFileSync(join(folder, "image.json"), "utf8")))

/** A cache that was filled ahead may be read-only here, and then nothing is evicted from it either. */
function markInUse(folder: string) {
  const mark = join(`${folder}.users`, `${OWNER}+${crypto.randomUUID()}`)
  const write = () => {
    makeFolder(`${folder}.users`)
    writeFileSync(mark, "")
  }
  return Effect.acquireRelease(
    Effect.sync(() => attempt(write)),
    () => Effect.sync(() => attempt(() => rmSync(mark))),
  )
}

const isHeld = (folder: string): boolean =>
  (attempt(() => readdirSync(`${folder}.users`)) ?? []).some((mark) => {
    const since = attempt(() => statSync(join(`${folder}.users`, mark)).mtimeMs) ?? 0
    return !isGone(mark.replace(/\+.*/, "")) && Date.now() - since < MARK_MILLIS
  })

/** `kind` names one disk's images. `forget` removes what an image has outside its folder, and says whether it could. */
export function makeImageStore(
  kind: string,
  mostBytes: number,
  forget: (image: StoredImage) => Effect.Effect<boolean>,
) {
  let warned = false

  /** A user marks and then looks for the seal; this takes the seal and then looks for marks. So one sees the other. */
  const evict = Effect.fnUntraced(
    function* (folder: string, image: StoredImage) {
      if (isHeld(folder) || !(yield* tryLock(folder)) || !existsSync(sealOf(folder))) return false
      const [seal, aside] = [sealOf(folder), join(folder, ".leaving")]
      yield* inCache(() => renameSync(seal, aside))
      const isEvicted = !isHeld(folder) && (yield* forget(image))
      if (isEvicted) yield* removeFolder(folder)
      else yield* inCache(() => renameSync(aside, seal))
      return isEvicted
    },
    Effect.scoped,
    Effect.uninterruptible,
  )

  const trim = Effect.gen(function* () {
    const images = listInstalls(`${kind}-`)
      .flatMap(
        (folder) => attempt(() => ({ folder, used: statSync(sealOf(folder)).mtimeMs, ...storedIn(folder) })) ?? [],
      )
      .sort((a, b) => a.used - b.used)
    let total = images.reduce((sum, { bytes }) => sum + bytes, 0)
    for (const image of images) if (total > mostBytes && (yield* evict(image.folder, image))) total -= image.bytes
    if (total <= mostBytes || warned) return
    warned = true
    yield* notify(`The images in use take ${Math.ceil(total / 2 ** 20)} MB, which is more than --image-cache allows.`)
  })

  /** Gives the image, and keeps it from being evicted for as long as the scope lasts. */
  const hold = Effect.fnUntraced(function* <R>(
    recipe: unknown,
    name: string,
    make: (folder: string) => Effect.Effect<StoredImage, Fault, R>,
  ) {
    const folder = installFolder({ kind, recipe })
    yield* markInUse(folder)
    const isNew = !existsSync(sealOf(folder))
    yield* installOnce({ kind, recipe, what: `the image ${name}` }, (folder) =>
      make(folder).pipe(
        Effect.mapError(({ message }) => environmentFault(`The image ${name} cannot be had: ${message}`)),
        Effect.flatMap((image) =>
          inCache(() => writeFileSync(join(folder, "image.json"), JSON.stringify({ version: VERSION, ...image }))),
        ),
      ),
    )
    attempt(() => utimesSync(sealOf(folder), new Date(), new Date()))
    if (isNew) yield* trim
    return { folder, ...(yield* inCache(() => storedIn(folder))) }
  })

  return {
    hold,
    has: (recipe: unknown): boolean => existsSync(sealOf(installFolder({ kind, recipe }))),
    /** For an image that someone else has removed. */
    disown: (recipe: unknown) => inCache(() => rmSync(sealOf(installFolder({ kind, recipe })), { force: true })),
  }
}

/** Episodes that ask at once share one `get`, and its failure. A later one tries again. */
export const shareImages = Effect.fnUntraced(function* <A, R>(
  get: (source: ImageSource) => Effect.Effect<A, Fault, R | Scope.Scope>,
) {
  const images = yield* RcMap.make({ lookup: get, idleTimeToLive: "10 seconds" })
  const forget = (source: ImageSource) => RcMap.invalidate(images, source)
  return { forget, get: (source: ImageSource) => Effect.tapError(RcMap.get(images, source), () => forget(source)) }
})
