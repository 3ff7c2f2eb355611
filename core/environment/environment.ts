/** A sandbox with a task's files in place, and its services and MCP servers running. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { environmentFault, type Fault } from "../errors.ts"
import type { ServerSpec, Spec } from "../task/schema.ts"
import type { Task } from "../task/task.ts"
import { runCommand } from "./command.ts"
import { type Sandbox, Sandboxes } from "./sandbox.ts"
import { connectRemoteServer, lastWords, type Server, startLocalServer } from "./server.ts"
import { within } from "./start-limit.ts"

export interface Environment {
  /** Fails if the task asked for nothing that needs one. */
  readonly sandbox: Effect.Effect<Sandbox, Fault>
  readonly workdir: string
  readonly servers: ReadonlyMap<string, Server>
  /** Fails if any part was lost through no doing of the agent's. */
  readonly check: Effect.Effect<void, Fault>
  /** Whether every part still runs, with nothing under way that could reach into the next episode. */
  isSound(): boolean
  /** Replaces the work folder's contents with another task's. */
  refill(spec: Spec): Effect.Effect<void, Fault>
}

type Part = Pick<Environment, "check" | "isSound">

function needsSandbox(task: Task, spec: Spec): boolean {
  return (
    task.origin.usesWorkdir ||
    spec.sandbox !== undefined ||
    spec.files !== undefined ||
    Object.keys(spec.services).length > 0 ||
    Object.values(spec.mcpServers).some((server) => server.argv) ||
    Object.values(spec.hooks).some((hook) => hook?.some((step) => "run" in step)) ||
    spec.evaluators.some((evaluator) => evaluator.argv)
  )
}

/** Tasks with equal keys, from one file, can use each other's environments. */
export function environmentKey(task: Task, spec: Spec): string {
  const { sandbox, services, mcpServers, limits } = spec
  const hidden = hiddenPaths(task, spec)
  return JSON.stringify([needsSandbox(task, spec), hidden, sandbox, services, mcpServers, limits.outputBytes])
}

export const provision = Effect.fnUntraced(function* (task: Task): Effect.fn.Return<Environment, Fault, Scope.Scope> {
  const draft = task.spec()
  const opened = needsSandbox(task, draft) ? yield* open(task, draft) : undefined
  const sandbox = opened
    ? Effect.succeed(opened)
    : Effect.fail(environmentFault("This task has no sandbox to run commands or keep files in. Add `sandbox: {}`."))
  const workdir = opened?.workdir ?? ""
  const spec = task.spec(workdir)

  const place = (files: Spec["files"], clear: boolean) =>
    opened && (files !== undefined || clear)
      ? Effect.mapError(opened.writeFiles(files ?? {}, { clear }), ({ message }) => environmentFault(message))
      : Effect.void
  yield* place(spec.files, false)

  const parts: Array<Part> = opened ? [{ check: opened.check, isSound: () => true }] : []
  for (const [name, service] of Object.entries(spec.services)) {
    parts.push(yield* startService(name, service, yield* sandbox, spec.limits.startSeconds))
  }
  const start = (name: string, server: ServerSpec) =>
    server.argv
      ? Effect.flatMap(sandbox, (place) => startLocalServer(name, place, { ...server, author: "server" }, spec.limits))
      : within(
          spec.limits.startSeconds,
          `Reaching server "${name}"`,
        )(connectRemoteServer(name, server.url, server.headers))
  const servers = new Map(
    yield* Effect.forEach(
      Object.entries(spec.mcpServers),
      ([name, server]) => Effect.map(start(name, server), (started) => [name, started] as const),
      { concurrency: 4 },
    ),
  )
  parts.push(...servers.values())
  const check = Effect.forEach(parts, (part) => part.check, { discard: true })
  const isSound = () => parts.every((part) => part.isSound())
  return { sandbox, workdir, servers, check, isSound, refill: (next) => place(next.files, true) }
})

const open = Effect.fnUntraced(function* (task: Task, spec: Spec) {
  const sandboxes = yield* Effect.serviceOption(Sandboxes)
  if (Option.isNone(sandboxes)) return yield* environmentFault("This task needs a sandbox, and no provider was given.")
  return yield* sandboxes.value.open({ ...spec.sandbox, folder: task.origin.folder, hidden: hiddenPaths(task, spec) })
})

/** The task's own files, and those of the host that its evaluators use. */
const hiddenPaths = ({ origin }: Task, spec: Spec): Array<string> => [
  ...origin.hidden,
  ...spec.evaluators.flatMap(({ files, argv = [] }) => [
    ...(typeof files === "string" ? [files] : []),
    ...argv.filter((word) => word.startsWith(`${origin.folder}/`)),
  ]),
]

const startService = Effect.fnUntraced(function* (
  name: string,
  { run, env, ready }: Spec["services"][string],
  sandbox: Sandbox,
  seconds: number,
) {
  const process = yield* sandbox.exec({ argv: run, env, author: "server" })
  yield* Effect.forkScoped(Stream.runDrain(process.stdout))
  const ended = yield* lastWords(process)
  const lost = yield* Effect.forkScoped(Effect.flatMap(ended, (how) => environmentFault(`Service "${name}" ${how}`)))
  yield* runCommand(sandbox, { argv: ready, env, author: "task" }).pipe(
    Effect.repeat({ until: ({ code }) => code === 0, schedule: Schedule.spaced("100 millis") }),
    Effect.raceFirst(Fiber.join(lost)),
    within(seconds, `Starting service "${name}"`),
  )
  return {
    // Passing the memory limit is the agent's doing.
    check: Effect.suspend(
      (): Effect.Effect<void, Fault> => (!process.passedLimit?.() && lost.pollUnsafe()) || Effect.void,
    ),
    isSound: () => lost.pollUnsafe() === undefined,
  } satisfies Part
})
