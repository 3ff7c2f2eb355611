/** The MCP SDK's client as Effects. The SDK's own time-outs are off: callers keep the time. */
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import {
  type CallToolResult,
  CallToolResultSchema,
  ListToolsResultSchema,
  McpError,
} from "@modelcontextprotocol/sdk/types.js"
import type { jsonSchemaValidator as Validators } from "@modelcontextprotocol/sdk/validation/types.js"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as z from "zod"
import type { ToolSchema } from "../episode/messages.ts"
import { describe } from "../errors.ts"
import type { ToolResult } from "../task/functions.ts"

export interface ServerTool extends ToolSchema {
  /** Its server marks it read-only or idempotent. */
  readonly repeatable: boolean
}

/** `answered` tells a server's own error from one on the way there. */
export class McpFailure extends Data.TaggedError("McpFailure")<{
  readonly message: string
  readonly answered: boolean
}> {}

const NO_TIMEOUT = 2 ** 31 - 1
const MOST_PAGES = 100

const request = <A>(send: (options: { signal: AbortSignal; timeout: number }) => Promise<A>) =>
  Effect.tryPromise({
    try: (signal) => send({ signal, timeout: NO_TIMEOUT }),
    catch: (error) =>
      new McpFailure({
        message: describe(error),
        answered: error instanceof McpError || error instanceof z.core.$ZodError,
      }),
  })

export const connect = Effect.fnUntraced(function* (transport: Transport) {
  // Structured output reaches the model as text, so it is never validated. The SDK's own validator
  // compiles code, which is slow, and forbidden in workerd.
  const jsonSchemaValidator: Validators = {
    getValidator: () => (data: unknown) => ({ valid: true as const, data: data as never, errorMessage: undefined }),
  }
  const client = new Client({ name: "tiltyard", version: "1" }, { jsonSchemaValidator })
  yield* Effect.addFinalizer(() => Effect.ignore(request(() => client.close())))
  yield* request((options) => client.connect(transport, options))

  const tools: Array<ServerTool> = []
  let cursor: string | undefined
  for (let page = 0; client.getServerCapabilities()?.tools && (page === 0 || cursor); page++) {
    if (page === MOST_PAGES) return yield* new McpFailure({ message: "its list of tools has no end", answered: true })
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

  return {
    tools,
    call: (name: string, args: Readonly<Record<string, unknown>>) =>
      request((options) =>
        client.request({ method: "tools/call", params: { name, arguments: args } }, CallToolResultSchema, options),
      ).pipe(Effect.map(toToolResult)),
    /** Any answer will do, even that it knows no ping. */
    ping: request((options) => client.ping(options)).pipe(
      Effect.asVoid,
      Effect.catchIf(
        (failure) => failure.answered,
        () => Effect.void,
      ),
    ),
  }
})

export const httpTransport = (url: string, headers: Readonly<Record<string, string>>, onError: () => void) =>
  Effect.sync(() => {
    const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
    transport.onerror = onError
    const endSession = request(() => transport.terminateSession()).pipe(Effect.timeout("2 seconds"), Effect.ignore)
    return { transport: transport as Transport, endSession }
  })

/** `$schema` costs twenty tokens a tool, and tells the model nothing. */
const withTypeFirst = ({ $schema: _, ...schema }: Record<string, unknown>) => ({ type: "object", ...schema })

function toToolResult({ content, structuredContent, isError = false }: CallToolResult): ToolResult {
  const parts = content.map((part) => {
    if (part.type === "text") return part.text
    if (part.type === "resource") return "text" in part.resource ? part.resource.text : `[file ${part.resource.uri}]`
    return part.type === "resource_link" ? `[link ${part.uri}]` : `[${part.mimeType}, not shown]`
  })
  const text = parts.length === 0 && structuredContent ? JSON.stringify(structuredContent) : parts.join("\n")
  return { text, isError }
}
