/** An MCP session over Streamable HTTP or the legacy SSE transport. No message, however long, is held past a limit. */
import { SSEClientTransport, SseError } from "@modelcontextprotocol/sdk/client/sse.js"
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js"
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import * as Effect from "effect/Effect"
import { connect } from "./mcp-client.ts"
import type { Fetch } from "./sandbox.ts"

export interface Endpoint {
  readonly url: string
  readonly headers: Readonly<Record<string, string>>
  readonly legacy: boolean
}

export interface SessionOptions {
  readonly fetch: Fetch
  readonly mostBytes: number
  onOverflow(): void
  onError(): void
}

const NEWLINE = 10
/** How a server that knows only the legacy transport turns the newer one's first request away. */
const TURNED_AWAY = [400, 404, 405]

export function openHttpSession({ url, headers, legacy }: Endpoint, session: SessionOptions) {
  const options = { requestInit: { headers }, fetch: bounded(session) }

  const overSse = Effect.suspend(() => {
    const transport = new SSEClientTransport(new URL(url), options)
    transport.onerror = (error) => {
      // It would reconnect by itself, to a new session that knows nothing of this one.
      if (error instanceof SseError) void transport.close()
      session.onError()
    }
    return connect(transport)
  })

  const overStreamable = Effect.gen(function* () {
    const transport = new StreamableHTTPClientTransport(new URL(url), options)
    transport.onerror = session.onError
    const client = yield* connect(transport as Transport)
    yield* Effect.addFinalizer(() =>
      Effect.tryPromise(() => transport.terminateSession()).pipe(Effect.timeout("2 seconds"), Effect.ignore),
    )
    return client
  })

  if (legacy) return overSse
  return Effect.catchIf(
    overStreamable,
    ({ status = 0 }) => TURNED_AWAY.includes(status),
    (first) => Effect.mapError(overSse, () => first),
  )
}

/** In an event stream each line is counted alone. */
const bounded =
  ({ fetch, mostBytes, onOverflow }: SessionOptions): Fetch =>
  async (url, init) => {
    const response = await fetch(url, init)
    if (!response.body) return response
    const inLines = response.headers.get("content-type")?.includes("text/event-stream")
    let bytes = 0
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        const end = inLines ? chunk.indexOf(NEWLINE) : -1
        if (bytes + (end < 0 ? chunk.length : end) > mostBytes) {
          onOverflow()
          return controller.error(new Error("the reply is too large"))
        }
        bytes = end < 0 ? bytes + chunk.length : chunk.length - chunk.lastIndexOf(NEWLINE) - 1
        controller.enqueue(chunk)
      },
    })
    const { status, statusText, headers } = response
    return new Response(response.body.pipeThrough(counter), { status, statusText, headers })
  }
