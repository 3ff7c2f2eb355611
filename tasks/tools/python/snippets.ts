/**
 * Where a snippet of the model's Python runs. If the episode has a sandbox, it runs there, and sees its files.
 * Otherwise each gets a sandbox for itself alone, forked from a warm Python, where the provider can do that.
 */
import { availableParallelism } from "node:os"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as z from "zod"
import type { Sandbox, SandboxRequest } from "../../../core/environment/sandbox.ts"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import type { Fault } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import { Bytes, Count, Seconds } from "../../../core/task/fields.ts"
import type { Seat, Session } from "../../../core/tools/builtin.ts"
import type { Commons } from "../../../core/tools/commons.ts"
import { makeCrew } from "../../workers/crew.ts"
import { Interpreter } from "../../workers/programs.ts"
import { KILLED, type Ran, type Runner, type RunnerSettings, type Snippet, startRunner } from "./runner.ts"

export const snippetOptions = {
  seconds: Seconds.default(10),
  python: Interpreter,
  memory: Bytes.prefault("4G"),
  outputBytes: Bytes.prefault("8M"),
  workers: Count.default(Math.max(64, 4 * availableParallelism())),
  preload: z.array(z.string().regex(/^[\w.]+$/, "must be a module's name.")).default([]),
}

type Settings = Omit<RunnerSettings, "nests">

type RunSnippet = (snippet: Snippet) => Effect.Effect<Ran, Fault>

type Snippets = Required<Pick<Session, "beforeAgent">> & { readonly run: RunSnippet }

/** No limit can be reached in less. */
const BRIEF_MILLIS = 100

export const NOTHING: Snippet = { code: "", stdin: "", seconds: 60, preamble: false }

/** Names the limit that a snippet, or its runner with it, was killed for. */
const underLimits = (sandbox: Sandbox, running: Effect.Effect<Ran, Fault>): Effect.Effect<Ran, Fault> =>
  Effect.flatMap(Effect.exit(running), (exit) => {
    if (Exit.isSuccess(exit) && exit.value.end !== KILLED) return exit
    const { stdout = "", stderr = "" } = Exit.isSuccess(exit) ? exit.value : {}
    return Effect.flatMap(sandbox.passedLimit, (end) => (end ? Effect.succeed({ stdout, stderr, end }) : exit))
  })

/** Gives a way to run each snippet in a fork, or nothing where that cannot be done. */
const inForks = Effect.fnUntraced(function* (
  commons: Commons["Service"],
  settings: Settings,
  request: SandboxRequest,
  most: number,
) {
  const sandboxes = yield* commons.sandboxes
  if (!sandboxes.nests) return undefined
  const start = Effect.gen(function* () {
    const sandbox = yield* sandboxes.open(request)
    const runner = yield* startRunner(sandbox, { ...settings, nests: true })
    return Effect.fnUntraced(function* (snippet: Snippet) {
      const [took, ran] = yield* Effect.timed(underLimits(sandbox, runner(snippet)))
      // A limit stays passed, and must not be put down to a later snippet.
      const mayHavePassed = sandboxes.enforces.memory === "cgroup" && Duration.toMillis(took) > BRIEF_MILLIS
      const passed = mayHavePassed ? yield* sandbox.passedLimit : ran.end
      return { ran, spoilt: passed === "memory" || passed === "processes" }
    })
  })
  const onCrew = yield* makeCrew(start, { most, few: 2 * availableParallelism() })
  // A runner may have been lost while idle. Such a snippet leaves nothing, so it can run again.
  const run: RunSnippet = (snippet) =>
    onCrew(
      (worker) => worker(snippet),
      ({ spoilt }) => spoilt,
    ).pipe(
      Effect.retry({ times: 1 }),
      Effect.map(({ ran }) => ran),
    )
  // AppArmor, for one, may allow bubblewrap and deny the programs in it the same.
  const trial = yield* Effect.result(run(NOTHING))
  if (trial._tag === "Success") return run
  // If it does not start unforked either, that is the fault to tell of.
  const inOwn = Effect.flatMap(sandboxes.open(request), (own) => startRunner(own, { ...settings, nests: false }))
  yield* Effect.scoped(inOwn)
  yield* notify(`Warning: Python is slower here, as its sandboxes cannot be forked (${trial.failure.message}).`)
  return undefined
})

/** The agent can reach this runner, so once it has worked, its loss is the agent's doing. */
function inSandbox(sandbox: Sandbox, settings: Settings, lease: Scope.Scope): Snippets {
  let current: { readonly runner: Runner; readonly scope: Scope.Closeable } | undefined
  let hasWorked = false
  const start = Effect.gen(function* () {
    if (current) return current
    const scope = yield* Scope.fork(lease)
    const starting = Scope.provide(startRunner(sandbox, { ...settings, nests: false }), scope)
    current = { scope, runner: yield* Effect.onError(starting, () => Scope.close(scope, Exit.void)) }
    hasWorked = true
    return current
  })
  const attempt = Effect.fnUntraced(function* (snippet: Snippet) {
    const { runner, scope } = yield* offTheClock(start)
    return yield* Effect.onError(runner(snippet), () => {
      current = undefined
      return Scope.close(scope, Exit.void)
    })
  })
  const oneAtATime = Semaphore.makeUnsafe(1)
  const killed = Effect.as(sandbox.check, { stdout: "", stderr: "", end: KILLED })
  const run = Effect.fnUntraced(function* (snippet: Snippet) {
    yield* offTheClock(oneAtATime.takeScoped(1))
    return yield* underLimits(
      sandbox,
      Effect.catch(attempt(snippet), (fault) => (hasWorked ? killed : fault)),
    )
  }, Effect.scoped)
  return { run, beforeAgent: start }
}

export const snippetsFor = Effect.fnUntraced(function* (
  seat: Seat,
  commons: Commons["Service"],
  { python, memory, outputBytes, preload, workers }: Settings & { readonly workers: number },
): Effect.fn.Return<Snippets, Fault, Scope.Scope> {
  const settings = { python, memory, outputBytes, preload }
  const scope = yield* Effect.scope
  const inOwn = Effect.map(seat.sandbox, (sandbox) => inSandbox(sandbox, settings, scope))
  if (seat.hasSandbox) return yield* inOwn

  let run: RunSnippet | undefined
  const choose = Effect.gen(function* () {
    const { folder, hidden } = seat.lease().task.origin
    const key = `python_code ${JSON.stringify([folder, settings, workers])}`
    run ??= yield* commons.shared(key, inForks(commons, settings, { folder, hidden, memory, beside: true }, workers))
    run ??= (yield* inOwn).run
    return run
  }).pipe(Semaphore.makeUnsafe(1).withPermit, offTheClock)
  return {
    run: (snippet) => (run ? run(snippet) : Effect.flatMap(choose, (chosen) => chosen(snippet))),
    beforeAgent: Effect.void,
  }
})

/** What it wrote to standard error, and then why it was stopped, if it was. */
export function errorsOf({ stderr, end }: Ran, { seconds, outputBytes }: { seconds: number; outputBytes: number }) {
  if (end === "time") return `${stderr}Execution timed out after ${seconds} seconds.\n`
  if (end === "output") return `${stderr}Execution stopped: the output passed the limit of ${outputBytes} bytes.\n`
  if (typeof end === "string") return `${stderr}Execution stopped: the sandbox passed its limit on ${end}.\n`
  return end === KILLED ? `${stderr}Execution was killed.\n` : stderr
}
