/**
 * A built-in tool. It has MCP's shape but is called directly, keeps its state in the lease, and runs the model's code
 * through the sandbox. What the agent brought about is a result, and anything else a fault.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as z from "zod"
import type { Lease } from "../environment/lease.ts"
import type { ServerTool } from "../environment/mcp-client.ts"
import type { Sandbox } from "../environment/sandbox.ts"
import type { Fault } from "../errors.ts"
import { type Problem, parseOptions, problemsOf } from "../problems.ts"
import type { ToolResult } from "../task/functions.ts"
import type { Extra, Step } from "./actions.ts"
import type { Commons } from "./commons.ts"

export interface Builtin<Options = unknown> {
  /** The tool's type, if that is not what the task calls it. */
  readonly name?: string
  /** The keys beside `builtin` in a task. A row may fill them, so they can differ from one lease to the next. */
  readonly Options: z.ZodType<Options>
  /**
   * Whether it runs the model's code: in the `environment`'s sandbox, which a task then always has, or `anywhere`,
   * if a call leaves nothing that the next one needs.
   */
  readonly runsCode?: "environment" | "anywhere"
  /** Whether no call depends on an earlier one. */
  readonly stateless?: boolean
  /** What can be found wrong before any work starts, such as a missing file or key. Paths are within the options. */
  check?(options: Options, folder: string): ReadonlyArray<Problem>
  /** The files that its options name, which no sandbox may see. */
  hidden?(options: Options): ReadonlyArray<string>
  /** Whether it reaches a server that episodes have in common. */
  shares?(options: Options, folder: string): boolean
  /** Runs for every lease. What is costly, or is to last, comes from `commons.shared`. */
  open(options: Options, site: Site): Effect.Effect<Kit, Fault>
}

export interface Site {
  readonly commons: Commons["Service"]
  /** What paths in the options are relative to. */
  readonly folder: string
}

export interface Kit {
  /** How it is called in plain text, if it can be. */
  readonly syntax?: ActionSyntax
  /** Makes one episode's state. Whatever takes time to start should wait for the first call. */
  start(seat: Seat): Effect.Effect<Session, Fault, Scope.Scope>
}

export interface ActionSyntax {
  /** A sentence for the model. */
  readonly usage: string
  /** The strings that end an action. */
  readonly stops: ReadonlyArray<string>
  /** Whether it is asked only after every other tool has declined. */
  readonly last?: boolean
  accepts(action: string): Effect.Effect<boolean, Fault>
}

export interface Seat {
  /** Not to be used before the first call. */
  lease(): Lease
  /** Whether the environment has a sandbox, whose files the model's code should see. */
  readonly hasSandbox: boolean
  /** The environment's, or else one that is opened when first asked for and lasts as long as the lease. */
  readonly sandbox: Effect.Effect<Sandbox, Fault>
}

/** Calls may come several at once, and are interrupted when their time is up. */
export interface Session {
  readonly tools: ReadonlyArray<BuiltinTool>
  /** Runs after the task's `prepare` hook. What fails here is a fault, and cannot be the agent's doing. */
  readonly beforeAgent?: Effect.Effect<unknown, Fault>
  /** Starts now what the first call would, so that a server finds out before it listens whether the tool works. */
  readonly ready?: Effect.Effect<unknown, Fault>
  /** Takes an action that the syntax accepts. */
  act?(action: string, extra: Extra): Effect.Effect<Step, Fault>
}

export interface BuiltinTool extends ServerTool {
  call(args: Readonly<Record<string, unknown>>): Effect.Effect<ToolResult, Fault>
}

/** Declares a tool once. The result binds it to one episode's `run`, which gets only arguments that fit `Input`. */
export function declareTool<Input>(
  { name, description, repeatable = false }: { name: string; description: string; repeatable?: boolean },
  Input: z.ZodType<Input>,
) {
  const { $schema: _, ...parameters } = z.toJSONSchema(Input, { io: "input" })
  return (run: (input: Input) => Effect.Effect<ToolResult, Fault>): BuiltinTool => ({
    name,
    description,
    parameters,
    repeatable,
    call(args) {
      // Through JSON, so that a large integer is a number.
      const parsed = Input.safeParse(JSON.parse(JSON.stringify(args)), parseOptions)
      if (parsed.success) return run(parsed.data)
      const problems = problemsOf(parsed.error.issues).slice(0, 10)
      return Effect.succeed({ text: problems.map(({ message }) => message).join(" "), isError: true })
    },
  })
}
