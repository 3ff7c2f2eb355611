/** A sandbox with a task's files in place, and its services and MCP servers running. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { environmentFault, type Fault } from "../errors.ts"
import type { Spec } from "../task/schema.ts"
import type { Place, Task } from "../task/task.ts"
import { Activity } from "./activity.ts"
import { adviseOnServices, warnOfOwnFiles } from "./advice.ts"
import { runCommand } from "./command.ts"
import { startLocalServer } from "./local-server.ts"
import { isReusable, sandboxRequest, serversOf } from "./needs.ts"
import { connectRemoteServer } from "./remote-server.ts"
import { type Limit, type Sandbox, Sandboxes, type SandboxRequest } from "./sandbox.ts"
import type { Part, Server } from "./server.ts"
import { startService } from "./service.ts"

export interface Environment extends Part, Pick<Sandbox, "stalledMillis"> {
  /** Fails if the task asked for nothing that needs one. */
  readonly sandbox: Effect.Effect<Sandbox, Fault>
  readonly hasSandbox: boolean
  readonly place: Place
  readonly servers: ReadonlyMap<string, Server>
  readonly activity: Activity
  readonly passedLimit: Effect.Effect<Limit | undefined>
  readonly partsAreHealthy: Effect.Effect<boolean>
  /** Runs each service's readiness check again. */
  readonly servicesAreReady: Effect.Effect<boolean>
  /** Makes it unfit for another episode. */
  spoil(): void
  /** Replaces the work folder's contents with another task's. */
  refill(spec: Spec): Effect.Effect<void, Fault>
}

const NO_SANDBOX = Effect.failSync(() =>
  environmentFault("This task has no sandbox to run commands or keep files in. Add `sandbox: {}`."),
)

const EMPTY = {
  sandbox: NO_SANDBOX,
  hasSandbox: false,
  place: { workdir: "", port: 0 },
  servers: new Map(),
  check: Effect.void,
  passedLimit: Effect.undefined,
  partsAreHealthy: Effect.succeed(true),
  servicesAreReady: Effect.succeed(true),
  refill: () => Effect.void,
} satisfies Partial<Environment>

/** For a task whose tools all run in this process. */
function emptyEnvironment(): Environment {
  let spoiled = false
  const spoil = () => {
    spoiled = true
  }
  return { ...EMPTY, activity: new Activity(), isHealthy: Effect.sync(() => !spoiled), spoil }
}

export const provision = Effect.fnUntraced(function* (task: Task): Effect.fn.Return<Environment, Fault, Scope.Scope> {
  const request = sandboxRequest(task, task.spec())
  if (!request && serversOf(task.spec()).length === 0) return emptyEnvironment()
  const opened = request && (yield* open(request))
  const sandbox = opened ? Effect.succeed(opened) : NO_SANDBOX
  const place = { workdir: opened?.workdir ?? "", port: opened && task.origin.usesPort ? yield* opened.claimPort() : 0 }
  const spec = task.spec(place)

  const fill = (files: Spec["files"], clear: boolean) =>
    opened && (files !== undefined || clear)
      ? Effect.mapError(opened.writeFiles(files ?? {}, { clear }), ({ message }) => environmentFault(message))
      : Effect.void
  yield* fill(spec.files, false)

  const startsPrograms =
    Object.keys(spec.services).length > 0 || Object.values(spec.mcpServers).some(({ argv }) => argv)
  const listFiles = opened && isReusable(spec) && startsPrograms ? listing(opened) : Effect.succeed("")
  const placed = yield* listFiles

  const activity = new Activity()
  const services = yield* Effect.forEach(Object.entries(spec.services), ([name, service]) =>
    Effect.flatMap(sandbox, (inside) => startService(name, service, inside, activity, spec.limits.startSeconds)),
  )
  const start = (name: string, server: Spec["mcpServers"][string]) =>
    !server.argv && server.endpoint
      ? connectRemoteServer(name, server.endpoint, spec.limits)
      : Effect.flatMap(sandbox, (inside) => startInside(name, server, { task, spec, place }, inside, activity))
  const servers = new Map(
    yield* Effect.forEach(
      serversOf(spec),
      ([name, server]) => Effect.map(start(name, server), (started) => [name, started] as const),
      { concurrency: 4 },
    ),
  )

  const parts: Array<Part> = [...services, ...servers.values()]
  const check = Effect.forEach([...(opened ? [opened] : []), ...parts], (part) => part.check, { discard: true })
  const partsAreHealthy = allHold(parts.map((part) => part.isHealthy))
  const passedLimit = opened?.passedLimit ?? Effect.succeed(undefined)
  if (opened) yield* adviseOnServices(task.origin, spec, opened)
  // Refilling the work folder would pull such files from under them.
  let spoiled = (yield* listFiles) !== placed
  if (spoiled) yield* warnOfOwnFiles(task.origin)
  return {
    sandbox,
    hasSandbox: opened !== undefined,
    place,
    servers,
    activity,
    check,
    passedLimit,
    partsAreHealthy,
    isHealthy: allHold([
      Effect.sync(() => !spoiled && !opened?.isWorn?.()),
      Effect.isSuccess(check),
      partsAreHealthy,
      Effect.map(passedLimit, (limit) => limit === undefined),
    ]),
    servicesAreReady: allHold(services.map(({ isReady }) => isReady)),
    ...(opened?.stalledMillis && { stalledMillis: opened.stalledMillis }),
    spoil() {
      spoiled = true
    },
    refill: (next) => fill(next.files, true),
  }
})

const startInside = Effect.fnUntraced(function* (
  name: string,
  server: Spec["mcpServers"][string],
  { task, spec, place }: { readonly task: Task; readonly spec: Spec; readonly place: Place },
  sandbox: Sandbox,
  activity: Activity,
) {
  const written = server.endpoint && Number(new URL(server.endpoint.url).port)
  // In the entry of a server that listens, {{PORT}} is a port of its own.
  const port = written ? yield* sandbox.claimPort(written === place.port ? undefined : written) : place.port
  const placed = written === place.port ? (task.spec({ ...place, port }).mcpServers[name] ?? server) : server
  const { argv = [], env, endpoint } = placed
  return yield* startLocalServer({ name, argv, env, endpoint }, sandbox, activity, spec.limits)
})

const listing = (sandbox: Sandbox) =>
  Effect.map(
    runCommand(sandbox, { argv: ["/bin/sh", "-c", "find . -name __pycache__ -prune -o -print | sort"] }),
    ({ stdout }) => stdout,
  )

/** Stops at the first that does not. */
export const allHold = Effect.fnUntraced(function* (conditions: ReadonlyArray<Effect.Effect<boolean>>) {
  for (const condition of conditions) if (!(yield* condition)) return false
  return true
})

const open = Effect.fnUntraced(function* (request: SandboxRequest) {
  const sandboxes = yield* Effect.serviceOption(Sandboxes)
  if (Option.isNone(sandboxes)) return yield* environmentFault("This task needs a sandbox, and no provider was given.")
  return yield* sandboxes.value.open(request)
})
