/** Fetches what a job will need. Each thing is kept as soon as it is whole, so a second try goes on from there. */
import * as Effect from "effect/Effect"
import { sandboxFor, sandboxRequest } from "../core/environment/needs.ts"
import { RunFailed } from "../core/errors.ts"
import { report } from "../core/progress.ts"
import type { Settings } from "../core/run/settings.ts"
import type { Evaluator } from "../core/task/evaluators/evaluator.ts"
import type { Task } from "../core/task/task.ts"
import { builtinsOf } from "../core/tools/named.ts"
import { fetchModel } from "../providers/engines/local-worker.ts"
import { tokenizerFolder } from "../providers/engines/tokenizer-files.ts"
import { cacheFolder } from "../providers/host/installs.ts"
import type { Job } from "./input/prepare-job.ts"
import { sandboxesFor } from "./jobs.ts"

const AT_ONCE = 4

/** One task for each image and set of servers. */
function kindsAmong(tasks: ReadonlyArray<Task>) {
  const kinds = tasks.values().flatMap((task) => {
    const spec = task.spec()
    const parts = [...builtinsOf(task.origin, spec).map(({ builtin }) => builtin), ...spec.evaluators]
    const runsCode = parts.some((part) => part.runsCode)
    const request = runsCode ? sandboxFor(task, spec) : sandboxRequest(task, spec)
    const servers = [
      ...Object.values(spec.mcpServers).flatMap(({ argv }) => (argv ? [argv] : [])),
      ...Object.values(spec.services).map(({ run }) => run),
    ]
    return request ? [[JSON.stringify([spec.sandbox, servers]), { task, request, servers }] as const] : []
  })
  return [...new Map(kinds).values()]
}

/** What evaluators would install, each with a task that needs it. */
function installsAmong(tasks: Iterable<Task>) {
  const installs = new Map<NonNullable<Evaluator["prepare"]>, string>()
  for (const task of tasks)
    for (const { prepare } of task.spec().evaluators) if (prepare) installs.set(prepare, task.id)
  return installs
}

const modelFor = Effect.fnUntraced(function* ({ engine, model }: Settings) {
  if (model === undefined || engine === "openai") return undefined
  return engine === "local" ? yield* fetchModel(model) : yield* tokenizerFolder(model)
})

export const prepareAhead = Effect.fnUntraced(function* ({ taskSet, settings }: Job) {
  const sandboxes = yield* sandboxesFor({ taskSet, settings })
  const kinds = kindsAmong(taskSet.tasks)
  const failures = new Map<string, string>()
  let done = 0
  yield* Effect.forEach(
    kinds,
    ({ task, request, servers }) =>
      sandboxes.prepare(request, servers).pipe(
        Effect.catch(({ message }) => Effect.sync(() => failures.set(task.redact(message), task.id))),
        Effect.andThen(Effect.suspend(() => report({ type: "phase", name: `prepared ${++done} of ${kinds.length}` }))),
      ),
    { concurrency: AT_ONCE },
  )
  for (const [prepare, id] of installsAmong(taskSet.tasks))
    yield* Effect.catch(prepare, ({ message }) => Effect.sync(() => failures.set(message, id)))
  const model = yield* modelFor(settings)
  if (failures.size > 0) {
    const lines = [...failures].map(([message, task]) => `${task}: ${message}`)
    return yield* new RunFailed({ message: [...lines, "All the rest is kept. Run this again to go on."].join("\n") })
  }
  return { sandbox: sandboxes.kind, kinds: kinds.length, model, cache: cacheFolder() }
}, Effect.scoped)
