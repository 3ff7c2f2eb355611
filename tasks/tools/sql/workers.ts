/** The few processes on this machine that run all episodes' queries: our side of `queries/worker.py`. */
import { availableParallelism } from "node:os"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as z from "zod"
import { lastWords } from "../../../core/environment/command.ts"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { environmentFault } from "../../../core/errors.ts"
import type { Commons, OnHost } from "../../../core/tools/commons.ts"
import { makeCrew } from "../../workers/crew.ts"
import { openInbox, sendJson } from "../../workers/json-lines.ts"
import { programWords } from "../../workers/programs.ts"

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

const WORKERS = Math.max(2, Math.min(16, availableParallelism()))

export const workerWords = ({ python, memory }: Program): [string, ...Array<string>] => [
  python,
  "-I",
  "-S",
  ...programWords("tiltyard.tools.queries.worker"),
  String(memory),
]

const startWorker = Effect.fnUntraced(function* (onHost: OnHost, program: Program) {
  const process = yield* onHost(workerWords(program))
  const ended = yield* lastWords(process)
  const replies = yield* openInbox(process.stdout, Reply, LONGEST_REPLY)
  const fault = (how: string) => environmentFault(`The sql tool's ${program.python} ${how}`)
  yield* replies.next.pipe(
    Effect.flatMap((ready) => (ready ? Effect.void : Effect.flatMap(ended, fault))),
    Effect.timeoutOrElse({ duration: START_SECONDS * 1000, orElse: () => fault("did not start in time.") }),
  )
  const ask = Effect.fnUntraced(function* (request: unknown): Effect.fn.Return<Reply> {
    yield* sendJson(process, request)
    return (yield* replies.next) ?? { error: `its process ${yield* ended}` }
  })
  return { ask, hasEnded: replies.hasEnded }
})

/** A worker that is late, or whose caller has left, is killed. */
export const askWorker = Effect.fnUntraced(function* (
  commons: Commons["Service"],
  program: Program,
  request: { readonly seconds: number },
) {
  const hire = makeCrew(startWorker(commons.onHost, program), {
    few: WORKERS,
    most: WORKERS,
    isLost: (worker) => worker.hasEnded(),
  })
  const onCrew = yield* offTheClock(commons.shared(`sql ${program.memory} ${program.python}`, hire))
  const reply = yield* onCrew(
    ({ ask }) => Effect.timeoutOption(ask(request), (request.seconds + GRACE_SECONDS) * 1000),
    Option.isNone,
  )
  return Option.getOrElse(reply, (): Reply => ({ timeout: true }))
})
