/**
 * A lock is a link that names its holder, since making a link writes both at once. A holder on another machine cannot
 * be seen to die, so each keeps touching its lock, and one that has stopped for long loses it.
 */
import { lstatSync, lutimesSync, readlinkSync, rmSync, symlinkSync } from "node:fs"
import { dirname } from "node:path"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { makeFolder } from "./folders.ts"
import { isGone, machineId, OWNER } from "./spawn.ts"

/** Earlier releases do not touch their locks, and do not write this. */
const TOUCHES = "@touches"
const HOLDER = OWNER + TOUCHES
const TOUCH_EVERY = "5 seconds"
/** Twice as long as NFS may cache a file's time. */
const STILL_MILLIS = 120_000

/** When each lock of another machine's was first seen with its present time. That machine's clock is not trusted. */
const seen = new Map<string, { readonly touched: number; readonly since: number }>()

function isAbandoned(lock: string, now: number): boolean {
  const holder = readlinkSync(lock)
  if (holder.includes(machineId) || !holder.endsWith(TOUCHES)) return isGone(holder)
  const touched = lstatSync(lock).mtimeMs
  if (seen.get(lock)?.touched !== touched) seen.set(lock, { touched, since: now })
  return now - (seen.get(lock)?.since ?? now) > STILL_MILLIS
}

/** An abandoned one is removed, for the next try. */
function take(lock: string, now: number): boolean {
  makeFolder(dirname(lock))
  try {
    symlinkSync(HOLDER, lock)
    seen.delete(lock)
    return true
  } catch (error) {
    if (Reflect.get(Object(error), "code") !== "EEXIST") throw error
  }
  try {
    if (isAbandoned(lock, now)) rmSync(lock, { force: true })
  } catch {
    // It was released in between.
  }
  return false
}

/** Gives whether it was free. If so, it is held for as long as the scope lasts. */
export const holdLock = Effect.fnUntraced(function* (lock: string) {
  const now = yield* Clock.currentTimeMillis
  const whileOurs = (work: () => void) => Effect.ignore(Effect.try(() => readlinkSync(lock) === HOLDER && work()))
  const taken = yield* Effect.acquireRelease(
    Effect.try(() => take(lock, now) || take(lock, now)),
    (taken) => (taken ? whileOurs(() => rmSync(lock)) : Effect.void),
  )
  const touch = whileOurs(() => lutimesSync(lock, new Date(), new Date()))
  if (taken) yield* Effect.forkScoped(Effect.interruptible(Effect.forever(Effect.delay(touch, TOUCH_EVERY))))
  return taken
})
