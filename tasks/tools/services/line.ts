/** The queue before one service, which all episodes stand in, and how long a call keeps trying. */
import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Semaphore from "effect/Semaphore"
import { makePace } from "../../../core/environment/pace.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { notify, PATIENCE_SECONDS } from "../../../core/progress.ts"

/** A failure that may pass. The message follows the service's name. */
export class Setback extends Data.TaggedError("Setback")<{
  readonly message: string
  /** Whether every caller should hold off, and not only this one. */
  readonly throttled?: boolean
  readonly afterMillis?: number
}> {}

export interface Limits {
  readonly concurrency: number
  readonly callsPerSecond?: number | undefined
}

/** Seconds, or a date. */
export function retryAfterMillis(header: string | undefined, now: number): number {
  const millis = /^[\d.]+$/.test(header ?? "") ? Number(header) * 1000 : Date.parse(header ?? "") - now
  return Math.max(millis || 0, 0)
}

export function makeLine({ concurrency, callsPerSecond }: Limits) {
  const slots = Semaphore.makeUnsafe(concurrency)
  const paced = callsPerSecond ? makePace()("", callsPerSecond) : Effect.void
  let heldUntil = 0
  let toldAt = 0
  /** Since when no call has succeeded, and what last went wrong. */
  let outage: { readonly since: number; readonly message: string } | undefined

  /** A call gives up unsent once the service has failed all others for `patience`, or a queue would multiply the wait. */
  const turn = Effect.fnUntraced(function* (name: string, start: number, patience: number) {
    for (;;) {
      const now = yield* Clock.currentTimeMillis
      if (outage && patience > 0 && now - Math.max(start, outage.since) > patience)
        return yield* environmentFault(`${name} ${outage.message}`)
      if (heldUntil > now) yield* Effect.sleep(heldUntil - now)
      else {
        yield* paced
        if (heldUntil <= (yield* Clock.currentTimeMillis)) return
      }
    }
  })

  const noteSetback = ({ message, throttled, afterMillis }: Setback, patience: number) =>
    Effect.map(Clock.currentTimeMillis, (now) => {
      outage = { since: outage?.since ?? now, message }
      if (throttled) heldUntil = Math.max(heldUntil, now + Math.min(afterMillis || 250, patience))
    })

  /** Once a minute for the whole line, however many wait. */
  const tell = Effect.fnUntraced(
    function* (name: string) {
      yield* Effect.sleep(PATIENCE_SECONDS * 1000)
      const now = yield* Clock.currentTimeMillis
      if (now - toldAt < PATIENCE_SECONDS * 1000) return
      toldAt = now
      yield* notify(`Calls have waited over a minute for ${name}${outage ? `, which ${outage.message}` : "."}`)
    },
    (work) => Effect.forever(work),
  )

  /** Tries until it has been failing for `seconds`. */
  const persist = Effect.fnUntraced(
    function* <A>(name: string, seconds: number, attempt: Effect.Effect<A, Setback | Fault>) {
      const patience = seconds * 1000
      const start = yield* Clock.currentTimeMillis
      // Noted before the slot is freed, so that the next in the queue knows.
      const once = Effect.andThen(turn(name, start, patience), attempt).pipe(
        Effect.tap(() => Effect.sync(() => (outage = undefined))),
        Effect.tapErrorTag("Setback", (setback) => noteSetback(setback, patience)),
        slots.withPermit,
        Effect.result,
      )
      let deadline: number | undefined
      for (let tries = 1; ; tries++) {
        const outcome = yield* once
        if (outcome._tag === "Success") return outcome.success
        if (outcome.failure._tag === "Fault") return yield* outcome.failure
        const { message, afterMillis = 0 } = outcome.failure
        const now = yield* Clock.currentTimeMillis
        deadline ??= now + patience
        const wait = Math.max(afterMillis, Math.min(125 * 2 ** tries, 10_000) * (1 + (yield* Random.next) / 2))
        if (now + wait > deadline)
          return yield* environmentFault(`${name} ${message}${tries > 1 ? ` (tried ${tries} times)` : ""}`)
        yield* Effect.sleep(wait)
      }
    },
    (work, name) => Effect.raceFirst(work, tell(name)),
  )

  return { persist }
}

export type Line = ReturnType<typeof makeLine>
