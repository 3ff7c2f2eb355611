/** What a tool's file declares, in either language, and the options that follow from it. */
import * as Option from "effect/Option"
import * as z from "zod"
import { closedObject } from "../../../core/problems.ts"
import { Seconds, Text } from "../../../core/task/fields.ts"
import type { TaskContext, ToolResult } from "../../../core/task/functions.ts"
import type { Extra } from "../../../core/tools/actions.ts"

export type Args = Readonly<Record<string, unknown>>

type Awaitable<A> = A | Promise<A>

/** The default export of a tool's file in TypeScript. */
export interface ToolFile<Options extends object = Args> {
  readonly name: string
  readonly description: string
  /** The JSON Schema of its arguments. */
  readonly inputSchema?: Args
  /** Each option with its default, whose type a task must keep to. A default of `null` takes anything. */
  readonly options?: Options
  /** Whether it runs what the model wrote. It then refuses to start without a confining sandbox. */
  readonly runsCode?: boolean
  run(
    args: Args,
    context: TaskContext & { readonly options: Options; readonly extra: Extra },
  ): Awaitable<string | ToolResult>
  /** How it is called in plain text. */
  readonly syntax?: {
    /** A sentence for the model. */
    readonly usage: string
    /** The strings that end an action. */
    readonly stops?: ReadonlyArray<string>
    /** Gives the arguments for `run`, or nothing if the action is not for this tool. */
    parse(action: string): Awaitable<Args | null | undefined>
    /** Makes the observation from the result's text. */
    wrap?(text: string, action: string): Awaitable<string>
  }
}

export const syntaxFields = { usage: z.string(), stops: z.array(z.string().min(1)).default([]) }

export const aboutFields = {
  name: z.string().regex(/^[\w.-]+$/, "may hold only letters, digits, _ . and -"),
  description: z.string(),
  inputSchema: z.record(z.string(), z.unknown()).default({ type: "object", properties: {} }),
  options: z.record(z.string(), z.unknown()).default({}),
  runsCode: z.boolean().default(false),
}

export const About = z.object({ ...aboutFields, syntax: z.object(syntaxFields).optional() })

export type About = z.output<typeof About>

export interface Checked extends About {
  /** Missing if the schema has a keyword that cannot be checked here, such as `not`. */
  readonly Input: z.ZodType | undefined
}

export const withInput = (about: About): Checked => ({
  ...about,
  Input: Option.getOrUndefined(Option.liftThrowable(z.fromJSONSchema)(about.inputSchema)),
})

export const DEFAULT_SECONDS = 300

function like(value: unknown): z.ZodType {
  if (value === null || value === undefined) return z.unknown()
  if (Array.isArray(value)) return z.array(z.unknown())
  const simple: Record<string, z.ZodType> = { string: Text, number: z.number(), boolean: z.boolean() }
  return simple[typeof value] ?? z.unknown()
}

/** Its own options, a call's time limit, and `more` of ours. */
export function optionsOf<More extends z.ZodRawShape>({ options }: About, more: More) {
  const own = Object.entries(options).map(([key, value]) => [key, like(value).default(value)] as const)
  const seconds = Seconds.prefault(typeof options.seconds === "number" ? options.seconds : DEFAULT_SECONDS)
  return closedObject({ ...(Object.fromEntries(own) as object), seconds, ...more })
}
