/** One Python process that holds a tool's file. Every request ends: with its answer, or with the worker's loss. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import * as z from "zod"
import { describeExit } from "../../../core/environment/command.ts"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { Threw } from "../../../core/environment/task-context.ts"
import { BadInput, environmentFault, type Fault } from "../../../core/errors.ts"
import { waitingFor } from "../../../core/progress.ts"
import type { Redact } from "../../../core/task/secrets.ts"
import type { OnHost } from "../../../core/tools/commons.ts"
import { pythonPackage } from "../../../providers/host/python.ts"
import { linesOf, sendLine, spawn } from "../../../providers/host/spawn.ts"
import { readJson } from "../../workers/json-lines.ts"
import type { Attempt } from "./fronts.ts"
import type { Args } from "./tool-file.ts"

export interface Launch {
  readonly python: string
  readonly file: string
  /** For a BaseTool's constructor. */
  readonly options: Args | null
  readonly stallSeconds: number
  /** For a file that is no tool. Its worker gets one call at a time, so its silence holds up no other. */
  readonly holds?: "functions" | "operators"
  /** For what it prints and throws. */
  readonly redact: Redact
}

const Message = z
  .object({
    id: z.number(),
    value: z.unknown(),
    threw: z.string(),
    unavailable: z.boolean(),
    /** The number of a question that it puts to us, about `value`. */
    ask: z.number(),
    loaded: z.unknown(),
    broken: z.string(),
  })
  .partial()
type Message = z.output<typeof Message>

const MAIN = "import sys; sys.path[0] = sys.argv.pop(); from tiltyard.tools.files.worker import main; main()"
const LONGEST_MESSAGE = 2 ** 28
const LOAD_SECONDS = 600
const TICK_SECONDS = 0.5
const LATE_SECONDS = 1.5

export const startWorker = Effect.fnUntraced(function* (
  onHost: OnHost,
  { python, file, options, stallSeconds, holds, redact }: Launch,
  onPrint: (line: string) => Effect.Effect<void>,
) {
  // With -B, no compiled copy is left beside a file that sandboxes must not see.
  const child = yield* onHost([python, "-B", "-u", "-c", MAIN, pythonPackage], {
    PYTHONIOENCODING: "utf-8:backslashreplace",
  })
  const outbox = yield* Queue.unbounded<string>()
  const send = (message: object) => Queue.offerUnsafe(outbox, JSON.stringify(message))
  yield* Effect.forkScoped(Stream.runForEach(Stream.fromQueue(outbox), (line) => sendLine(child, line)))

  const loaded = Deferred.makeUnsafe<unknown, Fault>()
  const lost = Deferred.makeUnsafe<never, Fault>()
  const lose = (why: string) => Deferred.fail(lost, environmentFault(`${file}: its Python ${why}`))
  /** `overdue` is for how many seconds nobody has waited for it. */
  const pending = new Map<number, { readonly inbox: Queue.Queue<Message>; overdue?: number }>()
  const [beating, stalled] = [Latch.makeUnsafe(true), Latch.makeUnsafe(false)]
  let [silence, requests, stderr] = [0, 0, ""]

  function hear(message: Message): void {
    if (message.loaded) Deferred.doneUnsafe(loaded, Effect.succeed(message.loaded))
    if (message.broken) Deferred.doneUnsafe(loaded, Effect.fail(environmentFault(redact(message.broken))))
    silence = 0
    stalled.closeUnsafe()
    beating.openUnsafe()
    const waiting = pending.get(message.id ?? -1)
    if (waiting) Queue.offerUnsafe(waiting.inbox, message)
    if (message.ask === undefined) pending.delete(message.id ?? -1)
  }
  const printing = yield* Effect.forkScoped(
    Stream.runForEach(linesOf(child.stderr), (whole) => {
      const line = redact(whole).slice(0, 2000)
      stderr = `${stderr}\n${line}`.slice(-2000)
      return onPrint(line)
    }),
  )
  yield* readJson(child.stdout, Message, LONGEST_MESSAGE, hear).pipe(
    Effect.andThen(Effect.tap(child.exit, Fiber.join(printing))),
    Effect.match({
      onSuccess: (code) => describeExit({ code, stdout: "", stderr }),
      onFailure: () => "wrote something that is not a message.",
    }),
    Effect.flatMap(lose),
    Effect.forkScoped,
  )

  send({ file, options, holds })
  const about = yield* Effect.raceFirst(Deferred.await(loaded), Deferred.await(lost)).pipe(
    waitingFor(`${file} to load`),
    Effect.timeoutOrElse({
      duration: LOAD_SECONDS * 1000,
      orElse: () => environmentFault(`${file}: it had not loaded after ${LOAD_SECONDS} s.`),
    }),
  )

  // In ticks of our own, so that a pause of this process is not held against it.
  const tick = Effect.suspend(() => {
    for (const entry of pending.values()) if (entry.overdue !== undefined) entry.overdue += TICK_SECONDS
    silence += TICK_SECONDS
    if (silence >= LATE_SECONDS) {
      beating.closeUnsafe()
      stalled.openUnsafe()
    }
    const why = `answered nothing for ${stallSeconds} s, and was ended. If a call may block it for longer, raise stallSeconds.`
    return silence > stallSeconds ? lose(why) : Effect.void
  })
  if (!holds) yield* Effect.forkScoped(Effect.forever(Effect.delay(tick, TICK_SECONDS * 1000)))
  /** One call that blocks the whole process must not use up the others' time. */
  const excuseStalls = Effect.forever(Effect.andThen(stalled.await, offTheClock(beating.await)))

  /** Interrupting it cancels any request but `end`. */
  const request = (
    what: Args & { readonly do: string },
    answer: (question: unknown) => Attempt<unknown> = () => Effect.void,
  ): Attempt<unknown> =>
    Effect.acquireUseRelease(
      Effect.map(Queue.unbounded<Message>(), (inbox) => {
        const id = requests++
        send({ id, ...what })
        pending.set(id, { inbox })
        return { id, inbox }
      }),
      Effect.fnUntraced(
        function* ({ inbox }) {
          while (true) {
            const { ask, value, threw, unavailable } = yield* Queue.take(inbox)
            if (unavailable) return yield* environmentFault(redact(threw ?? ""))
            if (threw !== undefined) return yield* new Threw({ message: redact(threw) })
            if (ask === undefined) return value
            send({ answer: ask, value: yield* answer(value) })
          }
        },
        (answered) => Effect.raceAllFirst([answered, Deferred.await(lost), excuseStalls]),
      ),
      ({ id }) =>
        Effect.sync(() => {
          const entry = pending.get(id)
          if (!entry) return
          entry.overdue = 0
          if (what.do !== "end") send({ cancel: id })
        }),
    )

  return {
    about,
    request,
    lose,
    lost: Deferred.await(lost),
    isLost: () => Deferred.isDoneUnsafe(lost),
    /** Whether a call that was given up on will not end. It may hold a lock that the others need. */
    isStuck: () => [...pending.values()].some(({ overdue = 0 }) => overdue > stallSeconds),
    isIdle: () => [...pending.values()].every(({ overdue }) => overdue !== undefined),
  }
})

export type Worker = Effect.Success<ReturnType<typeof startWorker>>

/** One that is started before any work, to find what is wrong with the file. What it prints is dropped. */
export const startFirstWorker = Effect.fnUntraced(function* (launch: Launch) {
  const withSpawner = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  const onHost: OnHost = (argv, env) => withSpawner(spawn(argv, { ...process.env, ...env }))
  return yield* Effect.mapError(
    startWorker(onHost, launch, () => Effect.void),
    ({ message }) => new BadInput({ message }),
  )
})
