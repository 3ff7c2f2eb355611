/** One episode's hold on an environment: the task's tools, commands and files. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import type { ToolSchema } from "../episode/messages.ts"
import { environmentFault, type Fault } from "../errors.ts"
import { suggest } from "../problems.ts"
import type { ToolImage, ToolResult } from "../task/functions.ts"
import type { Spec } from "../task/schema.ts"
import type { Task } from "../task/task.ts"
import type { Environment } from "./environment.ts"
import { toToolResult } from "./mcp-client.ts"
import type { Pace } from "./pace.ts"
import type { FilesRefused, Workplace } from "./sandbox.ts"
import { callFunction } from "./task-context.ts"

export interface Tool extends ToolSchema {
  /** Goes before each call, and waits out a rate limit. That time is not the caller's. */
  readonly turn: Effect.Effect<void>
  call(args: Readonly<Record<string, unknown>>): Effect.Effect<ToolResult, Fault>
}

export interface Lease {
  readonly task: Task
  readonly spec: Spec
  readonly environment: Environment
  readonly state: Record<string, unknown>
  /** Aborted when the lease is given back. */
  readonly over: AbortSignal
  /** The tools that the agent is shown. */
  readonly tools: ReadonlyMap<string, Tool>
  /** Finds any tool, for the task's own hooks and functions. */
  findTool(name: string): Effect.Effect<Tool, Fault>
  /** Where the task's own commands and files go. */
  readonly workplace: Effect.Effect<Workplace, Fault | FilesRefused>
}

export const callTool = (lease: Lease, name: string, args: Readonly<Record<string, unknown>>) =>
  Effect.flatMap(lease.findTool(name), (tool) => Effect.andThen(tool.turn, tool.call(args)))

/** `onSharedEffect` hears of each call that may have changed a shared server, before it is sent. */
export const makeLease = Effect.fnUntraced(function* (
  task: Task,
  environment: Environment,
  pace: Pace,
  onSharedEffect: () => void,
): Effect.fn.Return<Lease, Fault, Scope.Scope> {
  const spec = task.spec(environment.place)
  const all = serverTools(environment, spec, pace, onSharedEffect)
  for (const { run, inputSchema, ...tool } of spec.tools?.filter((entry) => typeof entry !== "string") ?? []) {
    if (all.has(tool.name)) return yield* environmentFault(`The task has two tools named "${tool.name}".`)
    const call: Tool["call"] = (args) =>
      // Through JSON, so that a large integer is the number that a function expects.
      callFunction(lease, "environment", (context) => run(JSON.parse(JSON.stringify(args)), context)).pipe(
        Effect.map(fromFunction),
        Effect.catchTag("Threw", ({ message }) => Effect.succeed({ text: message, isError: true })),
      )
    all.set(tool.name, { ...tool, parameters: inputSchema, turn: Effect.void, call })
  }

  function findTool(name: string): Effect.Effect<Tool, Fault> {
    const tool = all.get(name)
    if (tool) return Effect.succeed(tool)
    return environmentFault(`The task names a tool "${name}" that no server has.${suggest(name, [...all.keys()])}`)
  }
  const names = spec.tools?.map((entry) => (typeof entry === "string" ? entry : entry.name)) ?? [...all.keys()]
  const shown = (yield* Effect.forEach(names, findTool)).map(
    (tool): Tool => ({ ...tool, call: (args) => environment.activity.during(tool.home?.server, tool.call(args)) }),
  )

  environment.activity.forget()
  const lease: Lease = {
    task,
    spec,
    environment,
    state: {},
    over: yield* Effect.abortSignal,
    tools: new Map(shown.map((tool) => [tool.name, tool])),
    findTool,
    workplace: environment.sandbox,
  }
  return lease
})

/** A tool keeps its own name unless two servers share it. */
function serverTools({ servers }: Environment, spec: Spec, pace: Pace, onSharedEffect: () => void): Map<string, Tool> {
  const offered = [...servers].flatMap(([owner, server]) => server.tools.map((tool) => ({ owner, server, tool })))
  const byName = Map.groupBy(offered, ({ tool }) => tool.name)
  return new Map(
    offered.map(({ owner, server, tool: { repeatable, ...tool } }) => {
      const name = byName.get(tool.name)?.length === 1 ? tool.name : `${owner}__${tool.name}`
      const { shared, callsPerSecond } = spec.mcpServers[owner] ?? {}
      const call: Tool["call"] = (args) =>
        Effect.suspend(() => {
          if (shared && !repeatable) onSharedEffect()
          return server.send({ method: "tools/call", params: { name: tool.name, arguments: args } })
        }).pipe(
          Effect.map(toToolResult),
          Effect.catchTag("Refused", ({ message }) => Effect.succeed({ text: message, isError: true })),
        )
      const turn = callsPerSecond ? pace(owner, callsPerSecond) : Effect.void
      return [name, { ...tool, name, home: { server: owner, name: tool.name }, turn, call }]
    }),
  )
}

/** JavaScript tasks have no types to stop them from returning a number, nothing, or an image's bare bytes. */
function fromFunction(returned: string | ToolResult): ToolResult {
  if (typeof returned === "string") return { text: returned }
  if (typeof returned?.text !== "string") return { text: JSON.stringify(returned) ?? "" }
  if (returned.images === undefined) return returned
  const isBare = (image: unknown): image is ToolImage["data"] => !Predicate.hasProperty(image, "data")
  const images = [returned.images ?? []].flat().map((image) => (isBare(image) ? { data: image } : image))
  return { ...returned, images }
}
