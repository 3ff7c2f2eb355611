/**
 * Our side of `rewards/trial/`. The program and the tests that call it each get a new sandbox, and what one prints is handed
 * to the other. The tests and their verdicts never enter the program's.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as z from "zod"
import { lastWords } from "../../../core/environment/command.ts"
import { unlessStalled } from "../../../core/environment/lateness.ts"
import type { Sandbox } from "../../../core/environment/sandbox.ts"
import { withinTime } from "../../../core/environment/stopwatch.ts"
import { Fault } from "../../../core/errors.ts"
import { ONE_THREAD, START_SECONDS } from "../../tools/python/runner.ts"
import { openInbox, sendJson } from "../../workers/json-lines.ts"
import { programWords } from "../../workers/programs.ts"
import type { Calling } from "./hidden-tests.ts"
import type { Tally } from "./tally.ts"

export interface Trial {
  readonly program: string
  readonly python: string
  readonly memory: number
  readonly seconds: number
}

const News = z
  .object({
    broken: z.string(),
    unstarted: z.boolean(),
    count: z.number(),
    unloaded: z.string(),
    failure: z.string(),
    asked: z.boolean(),
    lost: z.boolean(),
  })
  .partial()

type News = z.output<typeof News>

/** `seconds` is of processor time. One that sleeps, or stops its timer, is ended after this many times as long. */
const PATIENCE = 2.5

export const brokenTests = (why: string) => new Fault({ by: "evaluator", message: `The tests are broken: ${why}` })

/** Runs the tests that the tally still lacks, until it is over or the program is lost. Gives why it would not load. */
export const runTrial = Effect.fnUntraced(function* (
  open: Effect.Effect<Sandbox, Fault, Scope.Scope>,
  hidden: Calling,
  { python, ...trial }: Trial,
  tally: Tally,
) {
  const start = Effect.fnUntraced(function* (end: "tests" | "program", ...words: Array<string>) {
    const sandbox = yield* open
    const argv = [python, ...programWords(`tiltyard.rewards.trial.${end}`), ...words]
    return { sandbox, process: yield* sandbox.exec({ argv, env: ONE_THREAD, author: "server" }) }
  })
  const ends = yield* Effect.all([start("tests"), start("program", String(trial.memory))], { concurrency: 2 })
  const [{ process: tests }, { process: program }] = ends
  const ended = yield* lastWords(program)

  const inbox = yield* openInbox(tests.stderr, News, 2 ** 16)
  yield* Effect.forkScoped(Stream.runForEach(tests.stdout, program.write))
  yield* sendJson(tests, { ...hidden, ...trial, skip: tally.ended }).pipe(
    Effect.andThen(Stream.runForEach(program.stdout, tests.write)),
    Effect.andThen(tests.endInput),
    Effect.forkScoped,
  )
  const gone: News = { failure: "the tests ran out of memory on what the program gave", lost: true }
  const late: News = { failure: `it did not end within ${trial.seconds} s`, lost: true }
  const next = Effect.fnUntraced(function* (seconds: number = PATIENCE * trial.seconds) {
    const { result } = yield* withinTime(seconds, inbox.next)
    const news = Option.isSome(result) ? (result.value ?? gone) : late
    return news.broken ? yield* brokenTests(news.broken) : news
  })

  const { count } = yield* next(START_SECONDS)
  if (count === undefined) {
    yield* program.endInput
    const how = yield* Effect.timeoutOrElse(ended, { duration: 5000, orElse: () => Effect.succeed("did not start") })
    return yield* new Fault({ by: "evaluator", message: `The tests evaluator's ${python} ${how}` })
  }
  tally.total = count
  const testing = Effect.gen(function* () {
    const loaded = yield* next()
    const unloaded = loaded.unloaded ?? loaded.failure
    for (let lost = unloaded !== undefined; !lost && !tally.isOver; ) {
      const { failure = "", ...outcome } = yield* next()
      tally.add({ failure, ...outcome })
      lost = outcome.lost === true
    }
    // A verdict reached in a sandbox that was going down says nothing about the program.
    for (const { sandbox } of ends) yield* sandbox.check
    return unloaded
  })
  return yield* unlessStalled(
    testing,
    ends.map(({ sandbox }) => sandbox),
  )
}, Effect.scoped)
