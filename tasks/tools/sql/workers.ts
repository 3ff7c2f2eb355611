/** The few processes on this machine that run all episodes' queries: our side of `queries.py`. */
import { availableParallelism } from "node:os"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as z from "zod"
import { lastWords } from "../../../core/environment/command.ts"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { environmentFault } from "../../../core/errors.ts"
import type { OnHost } from "../../../core/tools/commons.ts"
import { readJson, sendJson } from "../json-lines.ts"
import { programPath } from "../programs.ts"

const Reply = z
  .object({
    fault: z.string(),
    error: z.string(),
    timeout: z.boolean(),
    columns: z.array(z.string()),
    complete: z.boolean(),
    rows: z.custom<ReadonlyArray<ReadonlyArray<unknown>>>(Array.isArray),
    table: z.string(),
  })
  .partial()

export type Reply = z.output<typeof Reply>

export interface Program {
  readonly python: string
  /** Bytes of address space. */
  readonly memory: number
}

const LONGEST_REPLY = 2 ** 28
const START_SECONDS = 60
/** SQLite looks at the time only between a query's steps. */
const GRACE_SECONDS = 1

const startWorker = Effect.fnUntraced(function* (onHost: OnHost, { python, memory }: Program) {
  const process = yield* onHost([python, "-I", "-S", programPath("queries"), String(memory)])
  const ended = yield* lastWords(process)
  let next = Deferred.makeUnsafe<Reply>()
  const ready = next
  let death: string | undefined
  yield* readJson(process, Reply, LONGEST_REPLY, (reply) => Deferred.doneUnsafe(next, Effect.succeed(reply))).pipe(
    Effect.andThen(ended),
    Effect.flatMap((how) => {
      death = how
      return Deferred.succeed(next, { error: `its process ${how}` })
    }),
    Effect.forkScoped,
  )
  const inTime = yield* Effect.isSuccess(Effect.timeout(Deferred.await(ready), START_SECONDS * 1000))
  if (death || !inTime) return yield* environmentFault(`The sql tool's ${python} ${death ?? "did not start in time."}`)
  return {
    isAlive: () => death === undefined,
    ask: (request: unknown) =>
      Effect.suspend(() => {
        next = Deferred.makeUnsafe()
        return Effect.andThen(sendJson(process, request), Deferred.await(next))
      }),
  }
})

/** Gives a way to have a request answered. A worker that is late, or whose caller has left, is killed. */
export const makeWorkers = Effect.fnUntraced(function* (onHost: OnHost) {
  const scope = yield* Effect.scope
  const slots = yield* Semaphore.make(Math.max(2, Math.min(16, availableParallelism())))
  const idle: Array<Effect.Success<ReturnType<typeof startWorker>> & { kind: string; own: Scope.Closeable }> = []

  const obtain = Effect.fnUntraced(function* (program: Program) {
    const kind = `${program.memory} ${program.python}`
    const [spare] = idle.splice(
      idle.findLastIndex((worker) => worker.kind === kind),
      1,
    )
    if (spare?.kind === kind && spare.isAlive()) return spare
    if (spare) yield* Scope.close(spare.own, Exit.void)
    const own = yield* Scope.fork(scope)
    const started = Effect.onError(Scope.provide(startWorker(onHost, program), own), () => Scope.close(own, Exit.void))
    return { ...(yield* Effect.interruptible(started)), kind, own }
  })

  return Effect.fnUntraced(function* (program: Program, request: { readonly seconds: number }) {
    yield* offTheClock(Effect.acquireRelease(slots.take(1), () => slots.release(1), { interruptible: true }))
    let answered = false
    const worker = yield* Effect.acquireRelease(offTheClock(obtain(program)), (worker) =>
      answered ? Effect.sync(() => idle.push(worker)) : Scope.close(worker.own, Exit.void),
    )
    const reply = yield* Effect.timeoutOption(worker.ask(request), (request.seconds + GRACE_SECONDS) * 1000)
    answered = reply._tag === "Some"
    return reply._tag === "Some" ? reply.value : ({ timeout: true } as Reply)
  }, Effect.scoped)
})
