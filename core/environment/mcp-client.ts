/** The MCP SDK's client as Effects. The SDK's own time-outs are off: callers keep the time. */
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import {
  CallToolResultSchema,
  ErrorCode,
  ListToolsResultSchema,
  McpError,
  ResultSchema,
} from "@modelcontextprotocol/sdk/types.js"
import type { jsonSchemaValidator as Validators } from "@modelcontextprotocol/sdk/validation/types.js"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { ToolSchema } from "../episode/messages.ts"
import { describe } from "../errors.ts"
import type { ToolImage, ToolResult } from "../task/functions.ts"

export interface ServerTool extends ToolSchema {
  /** Its server marks it read-only or idempotent. */
  readonly repeatable: boolean
}

export interface McpMessage {
  readonly method: string
  readonly params?: Record<string, unknown> | undefined
}

export type McpResult = Record<string, unknown>

/** Takes what a server sends of its own accord. With no listener, its requests are declined. */
export interface Listener {
  onRequest(request: McpMessage, signal: AbortSignal): Promise<McpResult>
  onNotification(notification: McpMessage): Promise<void>
}

/** Whether servers are told that they may ask for sampling and elicitation, as they may behind the gateway. */
export const TakesRequests = Context.Reference<boolean>("tiltyard/TakesRequests", { defaultValue: () => false })

/** `answer` is the server's own error. Without one, the failure was on the way there. */
export class McpFailure extends Data.TaggedError("McpFailure")<{
  readonly message: string
  readonly answer?: { readonly code: number; readonly data?: unknown } | undefined
  /** The status of an HTTP reply. */
  readonly status?: number | undefined
}> {}

export const NO_TIMEOUT = 2 ** 31 - 1
const MOST_PAGES = 100

/**
 * Structured output reaches the model as text, so it is never validated. The SDK's own validator compiles code,
 * which is slow, and forbidden in workerd.
 */
export const jsonSchemaValidator: Validators = {
  getValidator: () => (data: unknown) => ({ valid: true as const, data: data as never, errorMessage: undefined }),
}

function failureOf(error: unknown): McpFailure {
  const message = describe(error)
  if (error instanceof McpError) {
    return new McpFailure({ message, answer: error.code === ErrorCode.ConnectionClosed ? undefined : error })
  }
  if (error instanceof z.core.$ZodError) return new McpFailure({ message, answer: { code: ErrorCode.ParseError } })
  const status = Number(Reflect.get(Object(error), "code")) || Number(/\(HTTP (\d+)\)/.exec(message)?.[1])
  return new McpFailure({ message, status: status || undefined })
}

const request = <A>(send: (options: { signal: AbortSignal; timeout: number }) => Promise<A>) =>
  Effect.tryPromise({ try: (signal) => send({ signal, timeout: NO_TIMEOUT }), catch: failureOf })

export const connect = Effect.fnUntraced(function* (transport: Transport) {
  const capabilities = (yield* TakesRequests) ? { sampling: {}, elicitation: {} } : {}
  const client = new Client({ name: "tiltyard", version: "1" }, { jsonSchemaValidator, capabilities })
  const listeners = new Set<Listener>()
  client.removeNotificationHandler("notifications/progress")
  client.fallbackNotificationHandler = async (message) => [...listeners][0]?.onNotification(message)
  client.fallbackRequestHandler = (message, { signal }) =>
    [...listeners][0]?.onRequest(message, signal) ??
    Promise.reject(new McpError(ErrorCode.MethodNotFound, `This client does not answer ${message.method}.`))
  yield* Effect.addFinalizer(() => Effect.ignore(request(() => client.close())))
  yield* request((options) => client.connect(transport, options))

  const tools: Array<ServerTool> = []
  let cursor: string | undefined
  for (let page = 0; client.getServerCapabilities()?.tools && (page === 0 || cursor); page++) {
    if (page === MOST_PAGES) return yield* new McpFailure({ message: "its list of tools has no end" })
    const params = cursor ? { cursor } : {}
    const listed = yield* request((options) =>
      client.request({ method: "tools/list", params }, ListToolsResultSchema, options),
    )
    for (const { name, description = "", inputSchema, annotations } of listed.tools) {
      const repeatable = annotations?.readOnlyHint === true || annotations?.idempotentHint === true
      tools.push({ name, description, parameters: withTypeFirst(inputSchema), repeatable })
    }
    cursor = listed.nextCursor
  }

  const send = (message: McpMessage): Effect.Effect<McpResult, McpFailure> =>
    request((options) => client.request(message, ResultSchema, options))
  return {
    tools,
    /** What it said of itself when it connected. */
    about: {
      info: client.getServerVersion(),
      capabilities: client.getServerCapabilities() ?? {},
      instructions: client.getInstructions(),
    },
    send,
    /** Any answer will do, even that it knows no ping. */
    ping: Effect.catchIf(
      Effect.asVoid(send({ method: "ping" })),
      ({ answer }) => answer !== undefined,
      () => Effect.void,
    ),
    listen: (listener: Listener) =>
      Effect.asVoid(
        Effect.acquireRelease(
          Effect.sync(() => listeners.add(listener)),
          () => Effect.sync(() => listeners.delete(listener)),
        ),
      ),
  }
})

export type McpClient = Effect.Success<ReturnType<typeof connect>>

/** `$schema` costs twenty tokens a tool, and tells the model nothing. */
const withTypeFirst = ({ $schema: _, ...schema }: Record<string, unknown>) => ({ type: "object", ...schema })

export function toToolResult(result: McpResult): ToolResult {
  const parsed = CallToolResultSchema.safeParse(result)
  if (!parsed.success)
    return { text: `The server's reply is malformed: ${z.prettifyError(parsed.error)}`, isError: true }
  const { content, structuredContent, isError = false } = parsed.data
  const images: Array<ToolImage> = []
  const parts = content.map((part) => {
    if (part.type === "text") return part.text
    if (part.type === "resource_link") return `[link ${part.uri}]`
    if (part.type !== "resource") {
      const inPlaceOf = `[${part.mimeType}, not shown]`
      if (part.type === "image") images.push({ data: part.data, inPlaceOf })
      return inPlaceOf
    }
    if ("text" in part.resource) return part.resource.text
    const inPlaceOf = `[file ${part.resource.uri}]`
    if (part.resource.mimeType?.startsWith("image/")) images.push({ data: part.resource.blob, inPlaceOf })
    return inPlaceOf
  })
  // Text is where a server repeats its structured content for models.
  const structured =
    structuredContent && !content.some(({ type }) => type === "text") ? [JSON.stringify(structuredContent)] : []
  // Structured content that holds the image's bytes is only the image again.
  const [first] = images
  if (typeof first?.data === "string" && first.inPlaceOf === parts[0] && structured[0]?.includes(first.data))
    images[0] = { data: first.data, inPlaceOf: `${structured[0]}\n${parts[0]}` }
  return { text: [...structured, ...parts].join("\n"), isError, ...(images.length > 0 ? { images } : {}) }
}
