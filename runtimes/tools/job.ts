/** `tools`: the tool server, on a pool. It listens only once every tool has proved that it starts. */
import { hostname } from "node:os"
import { join } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { Pool } from "../../core/environment/pool.ts"
import { BadInput, RunFailed } from "../../core/errors.ts"
import type { ServedTool } from "../../core/http/tools/dispatch.ts"
import { makeToolServer, type ToolServerSettings } from "../../core/http/tools/server.ts"
import { notify, Progress } from "../../core/progress.ts"
import { RaySettings } from "../../core/run/cluster-settings.ts"
import type { Task } from "../../core/task/task.ts"
import { builtinsOf } from "../../core/tools/named.ts"
import { cacheFolder, digestOf } from "../../providers/host/installs.ts"
import { type ToolChoice, toolTaskFile } from "../../tasks/tools/choice.ts"
import { loadToolTasks } from "../input/tool-tasks.ts"
import { poolOn } from "../jobs.ts"
import { listen } from "../listen.ts"
import { openRoll } from "../roll.ts"
import { openSandboxes, type SandboxSettings } from "../sandboxes.ts"

export interface ToolsJob extends ToolServerSettings, SandboxSettings {
  readonly host: string
  readonly port: number
  readonly useRay?: boolean
}

/**
 * VerlTool's scripts pass `--use_ray` with no cluster running too, and then their tools run on this machine. `sandbox`
 * says what confines a tool, wherever it runs.
 */
const onRayOrHere = Effect.fnUntraced(function* (
  job: ToolsJob,
  open: (settings: SandboxSettings) => ReturnType<typeof openSandboxes>,
) {
  const { data: ray } = RaySettings.safeParse({ ...job.ray, ...(job.sandbox && { sandbox: job.sandbox }) })
  const scope = yield* Scope.fork(yield* Effect.scope)
  const tried = ray && (yield* Effect.result(Scope.provide(open({ ...job, sandbox: "ray", ray }), scope)))
  if (tried?._tag === "Success") return tried.success
  yield* Scope.close(scope, Exit.void)
  const why = tried?.failure.message ?? `Ray's nodes do not run --sandbox ${job.sandbox}.`
  yield* notify(`Warning: despite --use_ray, tools run on this machine. ${why}`)
  return yield* open(job)
})

const prove = Effect.fnUntraced(function* (pool: Pool["Service"], task: Task) {
  const [named] = builtinsOf(task.origin, task.spec())
  const name = named?.name ?? task.id
  const { actors } = yield* pool.lease(task).pipe(
    Effect.tap(({ builtins }) => builtins[0]?.ready ?? Effect.void),
    Effect.mapError(({ message }) => new RunFailed({ message: task.redact(`${name} does not start: ${message}`) })),
  )
  const syntax = actors[0]?.syntax
  if (!syntax) return yield* new BadInput({ message: `${name} has no text syntax, so no action could reach it.` })
  return { name, syntax, task, stateless: named?.builtin.stateless ?? false } satisfies ServedTool
}, Effect.scoped)

/** Gives the address. It serves for as long as the scope lasts. */
export const toolsJob = Effect.fnUntraced(function* (choice: ToolChoice, job: ToolsJob) {
  const { mcpServers, ...file } = yield* toolTaskFile({
    ...choice,
    tools: choice.tools.filter((name) => name !== "finish"),
  })
  // A task each, so that a trajectory pays only for the tools that it uses.
  const sets = yield* Effect.forEach(Object.entries(mcpServers), ([name, entry]) =>
    loadToolTasks({ ...file, mcpServers: { [name]: entry } }),
  )
  const codeTools = sets.flatMap(({ codeTools }) => codeTools)
  const open = (settings: SandboxSettings) => openSandboxes(settings, sets[0]?.sandboxKeys, codeTools)
  const sandboxes = yield* job.useRay && job.sandbox !== "ray" ? onRayOrHere(job, open) : open(job)
  const services = yield* poolOn(sandboxes, job.environments + job.mostAtOnce)
  const tools = yield* Effect.forEach(
    sets.flatMap(({ tasks }) => tasks),
    (task) => prove(Context.get(services, Pool), task),
  )

  const onProgress = yield* Progress
  const rollFile = join(cacheFolder(), "trajectories", `${digestOf([hostname(), job.host, job.port])}.jsonl`)
  const roll = job.port === 0 ? undefined : openRoll(rollFile, (message) => onProgress({ type: "notice", message }))
  const { app, metrics } = yield* Effect.provideContext(makeToolServer(tools, job, roll), services)
  return { url: yield* listen(app, job.host, job.port), sandbox: sandboxes.kind, metrics }
})
