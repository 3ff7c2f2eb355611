/** Warm Pythons on this machine that hold math-verify: our side of `equivalence.py`. */
import { availableParallelism, constants } from "node:os"
import * as Effect from "effect/Effect"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as z from "zod"
import { lastWords } from "../../../core/environment/command.ts"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { Fault } from "../../../core/errors.ts"
import type { Commons, OnHost } from "../../../core/tools/commons.ts"
import { privatePython } from "../../../providers/host/python.ts"
import { makeCrew } from "../../workers/crew.ts"
import { openInbox, sendJson } from "../../workers/json-lines.ts"
import { programWords } from "../../workers/programs.ts"

interface Question {
  readonly reference: string
  readonly answer: string
  /** Of processor time, so that a busy machine changes no verdict. */
  readonly seconds: number
}

const Reply = z.object({ equal: z.boolean(), asText: z.boolean(), spent: z.boolean(), gaveUp: z.boolean() }).partial()

type Reply = z.output<typeof Reply>

const START_SECONDS = 120
/** A worker that has had no time to use in this many times its limit is stuck, and no answer can do that. */
const PATIENCE = 30
/** Its time was up, or its stack or memory gave out inside C. */
const OVERWHELMED = (["SIGPROF", "SIGSEGV", "SIGABRT"] as const).map((name) => 128 + constants.signals[name])

const fault = (what: string) => new Fault({ by: "evaluator", message: `The Python of the math evaluator ${what}` })

export const installMathVerify = Effect.flatMap(Effect.serviceOption(ChildProcessSpawner), (spawner) =>
  spawner._tag === "None"
    ? Effect.fail(fault("cannot be installed here."))
    : privatePython("requirements-math.txt", "math-verify").pipe(
        Effect.provideService(ChildProcessSpawner, spawner.value),
        Effect.mapError(({ message }) => fault(`could not be installed: ${message}`)),
      ),
)

const startWorker = Effect.fnUntraced(function* (onHost: OnHost, python: string) {
  const process = yield* Effect.mapError(
    onHost([python, "-I", ...programWords("tiltyard.rewards.equivalence")]),
    ({ message }) => fault(`did not start: ${message}`),
  )
  const ended = yield* lastWords(process)
  const replies = yield* openInbox(process.stdout, Reply, 1000)
  const atEnd = Effect.flatMap(process.exit, (code) =>
    OVERWHELMED.includes(code) ? Effect.succeed<Reply>({ gaveUp: true, spent: true }) : Effect.flatMap(ended, fault),
  )
  const nextReply = Effect.flatMap(replies.next, (reply) => (reply ? Effect.succeed(reply) : atEnd))
  const next = (seconds: number) =>
    Effect.timeoutOrElse(nextReply, {
      duration: seconds * 1000,
      orElse: () => fault(`did not answer in ${seconds} s.`),
    })
  if ((yield* next(START_SECONDS)).gaveUp) return yield* Effect.flatMap(ended, fault)
  return (question: Question) => Effect.andThen(sendJson(process, question), next(PATIENCE * question.seconds))
})

const hire = Effect.fnUntraced(function* (onHost: OnHost, python: string | undefined) {
  const few = Math.ceil(Math.min(8, availableParallelism() / 4))
  return yield* makeCrew(startWorker(onHost, python ?? (yield* installMathVerify)), { few, most: 2 * few })
})

export const askMathVerify = Effect.fnUntraced(function* (
  commons: Commons["Service"],
  python: string | undefined,
  question: Question,
) {
  const onCrew = yield* commons.shared(`math ${python}`, hire(commons.onHost, python))
  const asking = onCrew(
    (ask) => ask(question),
    ({ spent = false }) => spent,
  )
  // A worker may have been lost while idle.
  return yield* Effect.retry(asking, { times: 1 })
}, offTheClock)
