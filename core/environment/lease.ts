/** One episode's hold on an environment: the task's tools, commands and files. */
import * as Effect from "effect/Effect"
import type { ToolSchema } from "../episode/messages.ts"
import { environmentFault, type Fault } from "../errors.ts"
import { suggest } from "../problems.ts"
import type { CommandResult, ToolResult } from "../task/functions.ts"
import type { Spec } from "../task/schema.ts"
import type { Task } from "../task/task.ts"
import { runCommand } from "./command.ts"
import type { Environment } from "./environment.ts"
import type { FileSource, FilesRefused } from "./sandbox.ts"
import { callFunction } from "./task-context.ts"

export interface Tool extends ToolSchema {
  call(args: Readonly<Record<string, unknown>>): Effect.Effect<ToolResult, Fault>
}

export interface Lease {
  readonly task: Task
  readonly spec: Spec
  readonly environment: Environment
  readonly state: Record<string, unknown>
  /** The tools that the agent is shown. */
  readonly tools: ReadonlyMap<string, Tool>
  /** Calls any tool, for the task's own hooks and functions. */
  callTool(name: string, args: Readonly<Record<string, unknown>>): Effect.Effect<ToolResult, Fault>
  runTaskCommand(argv: ReadonlyArray<string>, input?: string): Effect.Effect<CommandResult, Fault>
  writeFiles(files: FileSource): Effect.Effect<void, Fault | FilesRefused>
}

/** `onSharedEffect` hears of each call that may have changed a shared server, before it is sent. */
export const makeLease = Effect.fnUntraced(function* (
  task: Task,
  environment: Environment,
  onSharedEffect: () => void,
): Effect.fn.Return<Lease, Fault> {
  const spec = task.spec(environment.workdir)
  const all = serverTools(environment, spec, onSharedEffect)
  for (const { run, inputSchema, ...tool } of spec.tools?.filter((entry) => typeof entry !== "string") ?? []) {
    if (all.has(tool.name)) return yield* environmentFault(`The task has two tools named "${tool.name}".`)
    const call: Tool["call"] = (args) =>
      callFunction(lease, "environment", (context) => run(JSON.parse(JSON.stringify(args)), context)).pipe(
        Effect.map(toToolResult),
        Effect.catchTag("Threw", ({ message }) => Effect.succeed({ text: message, isError: true })),
      )
    all.set(tool.name, { ...tool, parameters: inputSchema, call })
  }

  function find(name: string): Effect.Effect<Tool, Fault> {
    const tool = all.get(name)
    if (tool) return Effect.succeed(tool)
    return environmentFault(`The task names a tool "${name}" that no server has.${suggest(name, [...all.keys()])}`)
  }
  const names = spec.tools?.map((entry) => (typeof entry === "string" ? entry : entry.name)) ?? [...all.keys()]
  const shown = yield* Effect.forEach(names, find)

  const lease: Lease = {
    task,
    spec,
    environment,
    state: {},
    tools: new Map(shown.map((tool) => [tool.name, tool])),
    callTool: (name, args) => Effect.flatMap(find(name), (tool) => tool.call(args)),
    runTaskCommand: (argv, input) =>
      Effect.flatMap(environment.sandbox, (sandbox) => runCommand(sandbox, { argv, author: "task" }, input)),
    writeFiles: (files) => Effect.flatMap(environment.sandbox, (sandbox) => sandbox.writeFiles(files)),
  }
  return lease
})

/** A tool keeps its own name unless two servers share it. */
function serverTools({ servers }: Environment, spec: Spec, onSharedEffect: () => void): Map<string, Tool> {
  const offered = [...servers].flatMap(([owner, server]) => server.tools.map((tool) => ({ owner, server, tool })))
  const byName = Map.groupBy(offered, ({ tool }) => tool.name)
  return new Map(
    offered.map(({ owner, server, tool: { repeatable, ...tool } }) => {
      const name = byName.get(tool.name)?.length === 1 ? tool.name : `${owner}__${tool.name}`
      const call: Tool["call"] = (args) =>
        Effect.suspend(() => {
          if (spec.mcpServers[owner]?.shared && !repeatable) onSharedEffect()
          return server.call(tool.name, args)
        })
      return [name, { ...tool, name, call }]
    }),
  )
}

/** JavaScript tasks have no types to stop them from returning a number, or nothing. */
function toToolResult(returned: string | ToolResult): ToolResult {
  if (typeof returned === "string") return { text: returned }
  return typeof returned?.text === "string" ? returned : { text: JSON.stringify(returned) ?? "" }
}
