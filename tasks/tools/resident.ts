/**
 * A program that holds one episode's state in its sandbox, such as a shell. It starts when first needed and takes one
 * request at a time. The agent is told whenever that state is lost.
 */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"
import type { Lease } from "../../core/environment/lease.ts"
import type { Sandbox } from "../../core/environment/sandbox.ts"
import { within } from "../../core/environment/start-limit.ts"
import { offTheClock, withinTime } from "../../core/environment/stopwatch.ts"
import type { Fault } from "../../core/errors.ts"
import type { Seat } from "../../core/tools/builtin.ts"

export interface Running<Request, Reply> {
  send(request: Request): Effect.Effect<void>
  /** Waits until the last request is done, or the program has ended. */
  readonly settled: Effect.Effect<void>
  /** Tries to stop the request. `round` counts from 0, and later ones should be harsher. */
  interrupt(round: number): Effect.Effect<void>
  /** What has come of the last request so far. */
  reply(): Reply
  /** Its exit code, once it has ended. */
  exitCode(): number | undefined
  /** Whether it has started anything in the background. */
  hasJobs?(): boolean
  /** Ends it with all that it started, where closing its scope may not. */
  readonly kill: Effect.Effect<void>
}

export interface Outcome<Reply> {
  /** Absent if the program could not be started. */
  readonly reply: Reply | undefined
  readonly timedOut: boolean
  /** For the agent: what became of the state before this request, and during it. Either may be empty. */
  readonly before: string
  readonly after: string
}

interface Resident<Request, Reply> {
  /** Such as "The shell". */
  readonly name: string
  /** Says what is gone with it. */
  readonly loss: string
  start(sandbox: Sandbox, first: Request): Effect.Effect<Running<Request, Reply>, Fault, Scope.Scope>
}

export type Ask<Request, Reply> = (request: Request, seconds: number) => Effect.Effect<Outcome<Reply>, Fault>

/** For each process, where the task sets no limit on its sandbox. */
export const defaultMemory = (seat: Seat) => (seat.lease().spec.sandbox?.memory ? undefined : 4 * 2 ** 30)

const ROUNDS = 6
const ROUND = "500 millis"

/** Those whose agent has run code, and so may be why a program does not start. */
const hasRunCode = new WeakSet<Lease>()

/** Gives a way to take a turn. Turns come one after another, in the order in which they were asked for. */
export const makeResident = Effect.fnUntraced(function* <Request, Reply>(
  seat: Seat,
  { name, loss, start }: Resident<Request, Reply>,
) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  let live: { running: Running<Request, Reply>; own: Scope.Closeable; busy: boolean } | undefined
  /** News of a loss that the agent has yet to hear. */
  let untold = ""
  /** The last such news that this turn has taken. A turn that is interrupted hands it back. */
  let taken = ""
  let wasCrowded = false
  let queue: Effect.Effect<void> = Effect.void

  const passedLimit = Effect.suspend(() => seat.lease().environment.passedLimit)

  const drop = Effect.fnUntraced(function* (how: string) {
    if (!live) return
    const { running, own } = live
    live = undefined
    yield* Effect.timeoutOption(running.kill, "2 seconds")
    yield* Scope.close(own, Exit.void)
    const limit = yield* passedLimit
    untold = `${name} ${how}${limit ? ` (the sandbox passed its limit on ${limit})` : ""}. ${loss}`
  }, Effect.uninterruptible)

  const dropIfEnded = Effect.suspend(() => {
    const code = live?.running.exitCode()
    return code === undefined ? Effect.void : drop(`exited with code ${code}`)
  })

  /** What has filled the sandbox with processes would starve every later request. */
  const dropIfCrowded = Effect.gen(function* () {
    if ((yield* passedLimit) !== "processes") return
    wasCrowded = true
    yield* drop("was killed")
  })

  /** Leaves it idle, or gone. */
  const stop = Effect.gen(function* () {
    for (let round = 0; live?.busy && round < ROUNDS; round++) {
      const { interrupt, settled } = live.running
      const done = yield* Effect.timeoutOption(Effect.andThen(interrupt(round), settled), ROUND)
      live.busy = Option.isNone(done)
    }
    if (live?.busy) yield* drop("could not be interrupted, and was killed")
  })

  /** Fails only if the sandbox itself is gone. */
  const tell = Effect.gen(function* () {
    if (untold && !(yield* passedLimit)) yield* Effect.flatMap(seat.sandbox, ({ check }) => check)
    const news = untold
    taken = news || taken
    untold = ""
    return news
  })

  const begin = Effect.fnUntraced(function* (first: Request) {
    const lease = seat.lease()
    // No reset is sure to undo what code of the agent's own may leave, in any folder or process.
    lease.environment.spoil()
    const sandbox = yield* seat.sandbox
    const own = yield* Scope.fork(scope)
    const running = yield* start(sandbox, first).pipe(
      Scope.provide(own),
      within(lease.spec.limits.startSeconds, `Starting ${name.replace("The", "the")}`),
      Effect.onError(() => Scope.close(own, Exit.void)),
    )
    hasRunCode.add(lease)
    live = { running, own, busy: false }
  }, offTheClock)

  /** Gives what to tell the agent of a failed start that it may have caused. Any other stays a fault. */
  const tellIfCaused = Effect.fnUntraced(function* (fault: Fault) {
    if (yield* passedLimit) return fault.message
    yield* Effect.flatMap(seat.sandbox, ({ check }) => check)
    return hasRunCode.has(seat.lease()) ? fault.message : yield* fault
  })

  const ask: Ask<Request, Reply> = Effect.fnUntraced(function* (request, seconds) {
    yield* dropIfEnded
    // A limit stays passed for good, so only the first time is news.
    if (!wasCrowded && live?.running.hasJobs?.()) yield* dropIfCrowded
    const before = yield* tell
    const failure = live ? "" : yield* Effect.catch(Effect.as(begin(request), ""), tellIfCaused)
    if (!live) return { reply: undefined, timedOut: false, before, after: failure }
    const { running } = live
    live.busy = true
    const { result } = yield* withinTime(seconds, Effect.andThen(running.send(request), running.settled))
    const timedOut = Option.isNone(result)
    live.busy = timedOut
    yield* stop
    yield* dropIfEnded
    if (timedOut) yield* dropIfCrowded
    return { reply: running.reply(), timedOut, before, after: yield* tell }
  })

  return <A>(turn: (ask: Ask<Request, Reply>) => Effect.Effect<A, Fault>): Effect.Effect<A, Fault> =>
    Effect.uninterruptibleMask((restore) => {
      const [earlier, over] = [queue, Deferred.makeUnsafe<void>()]
      queue = Deferred.await(over)
      const passOn = Effect.sync(() => {
        taken = ""
        Deferred.doneUnsafe(over, Effect.void)
      })
      const handBack = Effect.sync(() => {
        untold ||= taken
      })
      const tidy = Effect.all([earlier, handBack, stop]).pipe(Effect.interruptible, Effect.ensuring(passOn))
      return Effect.onExit(restore(Effect.andThen(offTheClock(earlier), turn(ask))), (exit) =>
        // A caller whose time is up does not wait for that.
        Exit.isSuccess(exit) ? passOn : Effect.asVoid(Effect.forkIn(tidy, scope)),
      )
    })
})
