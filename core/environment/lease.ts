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
import type { BuiltinTool } from "../tools/builtin.ts"
import type { Commons } from "../tools/commons.ts"
import { type Actor, type Started, startBuiltins } from "../tools/sessions.ts"
import type { Environment } from "./environment.ts"
import { type McpMessage, toToolResult } from "./mcp-client.ts"
import type { Pace } from "./pace.ts"
import type { FilesRefused, Workplace } from "./sandbox.ts"
import type { Server } from "./server.ts"
import { callFunction } from "./task-context.ts"

export interface Tool extends ToolSchema {
  /** Goes before each call, and waits out a rate limit. That time is not the caller's. */
  readonly turn: Effect.Effect<void>
  call(args: Readonly<Record<string, unknown>>): Effect.Effect<ToolResult, Fault>
  /** The same call, open to an `Intercept`. */
  readonly byAgent?: Tool["call"]
}

type Reply = ReturnType<Server["send"]>

/** Stands between the agent and the MCP servers. It may answer a call itself, in place of `reply`. */
export type Intercept = (server: string, request: McpMessage, reply: Reply) => Reply

export interface Lease {
  readonly task: Task
  readonly spec: Spec
  readonly environment: Environment
  readonly commons: Commons["Service"]
  readonly state: Record<string, unknown>
  /** Its signal is aborted when the lease is given back. Most episodes never ask for it. */
  readonly over: Pick<AbortController, "signal">
  /** The tools that the agent is shown. */
  readonly tools: ReadonlyMap<string, Tool>
  readonly builtins: ReadonlyArray<Started>
  /** Those of them that the agent is shown and that take actions in plain text, in the task's order. */
  readonly actors: ReadonlyArray<Actor>
  /** To be called before anything is sent that may change a shared server. */
  onSharedEffect(): void
  /** Holds the one that this episode's calls go through, if a hook has set one. */
  readonly agent: { intercept?: Intercept }
  /** Finds any tool, also as `server__tool`, for the task's own hooks and functions. */
  findTool(name: string): Effect.Effect<Tool, Fault>
  /** Where the task's own commands and files go. */
  readonly workplace: Effect.Effect<Workplace, Fault | FilesRefused>
  /** Only for a stored episode, whose environment and `state` are gone. Call it on finding that they are needed. */
  readonly onMissed?: () => Fault
}

/** Made once, as taking an error's stack costs more than the rest of a lease. */
const OVER = new DOMException("The episode is over.", "AbortError")

export const callTool = (lease: Lease, name: string, args: Readonly<Record<string, unknown>>) =>
  Effect.flatMap(lease.findTool(name), (tool) => Effect.andThen(tool.turn, tool.call(args)))

/** `onSharedEffect` hears of each call that may have changed a shared server, before it is sent. */
export const makeLease = Effect.fnUntraced(function* (
  task: Task,
  environment: Environment,
  { pace, commons }: { readonly pace: Pace; readonly commons: Commons["Service"] },
  onSharedEffect: () => void,
): Effect.fn.Return<Lease, Fault, Scope.Scope> {
  const spec = task.spec(environment.place)
  const builtins = yield* startBuiltins(task, spec, environment, commons, () => lease)
  const agent: Lease["agent"] = {}
  const all = byName([
    ...serverTools({ environment, spec, agent, onSharedEffect }, pace),
    ...builtins.flatMap(({ server, tools }) => tools.map((tool) => owned(server, tool))),
  ])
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
    const tool = all.get(name) ?? all.values().find(({ home }) => home && `${home.server}__${home.name}` === name)
    if (tool) return Effect.succeed(tool)
    return environmentFault(`The task names a tool "${name}" that no server has.${suggest(name, [...all.keys()])}`)
  }
  function namesIn(entry: string): Array<string> {
    const server = Object.keys(spec.mcpServers).find((server) => entry === `${server}__*`)
    return server === undefined ? [entry] : [...all.keys()].filter((name) => all.get(name)?.home?.server === server)
  }
  const names = spec.tools?.flatMap((entry) => (typeof entry === "string" ? namesIn(entry) : entry.name)) ?? [
    ...all.keys(),
  ]
  const shown = (yield* Effect.forEach(names, findTool)).map(
    ({ byAgent, ...tool }): Tool => ({
      ...tool,
      call: (args) => environment.activity.during(tool.home?.server, (byAgent ?? tool.call)(args)),
    }),
  )

  // An action could do what any of them does.
  const isShown = ({ server, tools }: Started) =>
    tools.every(({ name }) => shown.some(({ home }) => home?.server === server && home.name === name))

  const over = new AbortController()
  yield* Effect.addFinalizer(() => Effect.sync(() => over.abort(OVER)))
  environment.activity.forget()
  const lease: Lease = {
    task,
    spec,
    environment,
    commons,
    state: {},
    over,
    tools: new Map(shown.map((tool) => [tool.name, tool])),
    builtins,
    actors: builtins
      .filter(isShown)
      .flatMap(
        ({ server, name, syntax, act }): Array<Actor> =>
          syntax && act
            ? [{ name, syntax, act: (...given) => environment.activity.during(server, act(...given)) }]
            : [],
      ),
    onSharedEffect,
    agent,
    findTool,
    workplace: environment.sandbox,
  }
  return lease
})

const owned = (server: string, { repeatable: _, ...tool }: BuiltinTool, turn = Effect.void): Tool => ({
  ...tool,
  home: { server, name: tool.name },
  turn,
})

/** A tool keeps its own name unless two servers share it. */
function byName(tools: ReadonlyArray<Tool>): Map<string, Tool> {
  const namesakes = Map.groupBy(tools, ({ name }) => name)
  return new Map(
    tools.map((tool) => {
      const name = namesakes.get(tool.name)?.length === 1 ? tool.name : `${tool.home?.server}__${tool.name}`
      return [name, { ...tool, name }]
    }),
  )
}

function serverTools(
  { environment, spec, agent, onSharedEffect }: Pick<Lease, "environment" | "spec" | "agent" | "onSharedEffect">,
  pace: Pace,
): Array<Tool> {
  return [...environment.servers].flatMap(([owner, server]) =>
    server.tools.map((tool) => {
      const { shared, callsPerSecond } = spec.mcpServers[owner] ?? {}
      function call(args: Readonly<Record<string, unknown>>, intercept?: Intercept) {
        const request = { method: "tools/call", params: { name: tool.name, arguments: args } }
        const reply = Effect.suspend(() => {
          if (shared && !tool.repeatable) onSharedEffect()
          return server.send(request)
        })
        return (intercept?.(owner, request, reply) ?? reply).pipe(
          Effect.map(toToolResult),
          Effect.catchTag("Refused", ({ message }) => Effect.succeed({ text: message, isError: true })),
        )
      }
      const turn = callsPerSecond ? pace(owner, callsPerSecond) : Effect.void
      return {
        ...owned(owner, { ...tool, call: (args) => call(args) }, turn),
        byAgent: (args) => call(args, agent.intercept),
      }
    }),
  )
}

/** JavaScript tasks have no types to stop them from returning a number, nothing, or an image's bare bytes. */
export function fromFunction(returned: string | ToolResult): ToolResult {
  if (typeof returned === "string") return { text: returned }
  if (typeof returned?.text !== "string") return { text: JSON.stringify(returned) ?? "" }
  if (returned.images === undefined) return returned
  const isBare = (image: unknown): image is ToolImage["data"] => !Predicate.hasProperty(image, "data")
  const images = [returned.images ?? []].flat().map((image) => (isBare(image) ? { data: image } : image))
  return { ...returned, images }
}
