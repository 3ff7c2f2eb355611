/** Things that are installed once into the user's cache. An install that was cut short is never used. */
import { createHash } from "node:crypto"
import { existsSync, mkdirSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { homedir, hostname } from "node:os"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { describe, environmentFault } from "../../core/errors.ts"
import { notify, report, waitingFor } from "../../core/progress.ts"
import { isAlive, linesOf, spawn, type Variables } from "./spawn.ts"

export const cacheFolder = (): string =>
  resolve(process.env.TILTYARD_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "tiltyard"))

/** Gives the folder of `what`. Two installs with the same `kind` and `recipe` are the same install. */
export const installOnce = Effect.fnUntraced(function* <E, R>(
  { kind, recipe, what }: { readonly kind: string; readonly recipe: unknown; readonly what: string },
  install: (folder: string) => Effect.Effect<unknown, E, R>,
) {
  const digest = createHash("sha256").update(JSON.stringify(recipe)).digest("hex").slice(0, 12)
  const folder = join(cacheFolder(), `${kind}-${digest}`)
  const done = join(folder, ".installed")
  if (existsSync(done)) return folder

  const lock = `${folder}.lock`
  const onDisk = <A>(work: () => A) =>
    Effect.try({ try: work, catch: (error) => environmentFault(`${describe(error)}. TILTYARD_CACHE moves the cache.`) })
  const tryLock = Effect.acquireRelease(
    onDisk(() => takeLock(lock)),
    (taken) => Effect.sync(() => taken && rmSync(lock, { force: true })),
  )
  yield* Effect.gen(function* () {
    while (!existsSync(done) && !(yield* tryLock)) yield* Effect.sleep("250 millis")
  }).pipe(waitingFor(`another install of ${what}, which holds ${lock}`))
  if (existsSync(done)) return folder

  yield* notify(`Installing ${what}, once, into ${folder}`)
  yield* onDisk(() => {
    rmSync(folder, { recursive: true, force: true })
    mkdirSync(folder)
  })
  yield* install(folder)
  yield* onDisk(() => writeFileSync(done, JSON.stringify(recipe)))
  return folder
}, Effect.scoped)

/** Runs one step of an install, showing its latest line. */
export const installStep = Effect.fnUntraced(function* (argv: ReadonlyArray<string>, env?: Variables) {
  const process = yield* spawn(argv, env)
  const last: Array<string> = []
  yield* process.endInput
  yield* Stream.runForEach(Stream.merge(linesOf(process.stdout), linesOf(process.stderr)), (line) => {
    if (last.push(line) > 15) last.shift()
    return report({ type: "detail", text: line.trim() })
  })
  const code = yield* process.exit
  yield* report({ type: "detail", text: "" })
  if (code !== 0) return yield* environmentFault(`${argv.join(" ")} exited with code ${code}:\n${last.join("\n")}`)
}, Effect.scoped)

/** The lock is a link that names its holder, since making a link writes both at once. */
function takeLock(lock: string): boolean {
  mkdirSync(cacheFolder(), { recursive: true })
  try {
    symlinkSync(`${process.pid}@${hostname()}`, lock)
    return true
  } catch (error) {
    if (Reflect.get(Object(error), "code") !== "EEXIST") throw error
  }
  try {
    const [pid, host] = readlinkSync(lock).split("@")
    if (host === hostname() && !isAlive(Number(pid))) rmSync(lock, { force: true })
  } catch {
    // It was released in between.
  }
  return false
}
