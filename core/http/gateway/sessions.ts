/** The two ways in which an outside client's MCP session travels: Streamable HTTP, and the legacy SSE transport. */
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js"
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import { isInitializeRequest, JSONRPCMessageSchema } from "@modelcontextprotocol/sdk/types.js"
import type { Bridge } from "./bridge.ts"

/** What a new session is joined to. */
export interface Target {
  readonly bridge: Bridge
  onUse?(): void
  onClose?(): void
}

type Handle = (request: Request, body: unknown) => Response | Promise<Response>

const KEEP_ALIVE_MILLIS = 15_000
/** Events that a client may leave unread before it is dropped. */
const MOST_UNREAD = 1000

const refuse = (status: number, message: string) =>
  Response.json({ jsonrpc: "2.0", id: null, error: { code: -32000, message } }, { status })

const bodyOf = (request: Request): Promise<unknown> =>
  request.method === "POST" ? request.json().catch(() => null) : Promise.resolve(undefined)

/** `place` names the lease and the server, so that a session answers only where it began. */
export function makeSessions() {
  const sessions = new Map<string, Handle>()

  async function begin(key: string, transport: Transport, { bridge, onUse, onClose }: Target, handle: Handle) {
    sessions.set(key, (request, body) => {
      onUse?.()
      return handle(request, body)
    })
    transport.onclose = () => {
      if (sessions.delete(key)) onClose?.()
    }
    await bridge(transport)
  }

  const resume = async (key: string, request: Request) =>
    sessions.get(key)?.(request, await bodyOf(request)) ??
    refuse(404, "There is no such session. Its lease may have expired.")

  async function streamable(request: Request, place: string, find: () => Promise<Target>): Promise<Response> {
    const known = request.headers.get("mcp-session-id")
    if (known !== null) return resume(`${place} ${known}`, request)
    const body = await bodyOf(request)
    if (!isInitializeRequest(body)) return refuse(400, "A request needs an Mcp-Session-Id, unless it is `initialize`.")
    const id = crypto.randomUUID()
    const transport = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: () => id })
    const handle: Handle = (request, parsedBody) => transport.handleRequest(request, { parsedBody })
    await begin(`${place} ${id}`, transport as Transport, await find(), handle)
    const response = await handle(request, body)
    if (!response.ok) await transport.close()
    return response
  }

  /** `path` is where the client is to post its messages. */
  async function legacy(place: string, path: string, target: Target): Promise<Response> {
    const id = crypto.randomUUID().replaceAll("-", "")
    let events: ReadableStreamDefaultController<Uint8Array> | undefined
    const stream = new ReadableStream<Uint8Array>({
      start(controller) {
        events = controller
      },
      cancel() {
        events = undefined
        return transport.close()
      },
    })
    function write(text: string): void {
      if ((events?.desiredSize ?? 0) < -MOST_UNREAD) void transport.close()
      events?.enqueue(new TextEncoder().encode(`${text}\n\n`))
    }
    const keepAlive = setInterval(write, KEEP_ALIVE_MILLIS, ": still here")
    const transport: Transport = {
      start: async () => write(`event: endpoint\ndata: ${path}?session_id=${id}`),
      send: async (message) => write(`event: message\ndata: ${JSON.stringify(message)}`),
      async close() {
        clearInterval(keepAlive)
        events?.close()
        events = undefined
        transport.onclose?.()
      },
    }
    await begin(`${place} sse ${id}`, transport, target, (_, body) => {
      const message = JSONRPCMessageSchema.safeParse(body)
      if (!message.success) return refuse(400, "The body is not a JSON-RPC message.")
      transport.onmessage?.(message.data)
      return new Response("Accepted", { status: 202 })
    })
    return new Response(stream, { headers: { "content-type": "text/event-stream", "cache-control": "no-cache" } })
  }

  const legacyMessage = (request: Request, place: string) =>
    resume(`${place} sse ${new URL(request.url).searchParams.get("session_id")}`, request)

  return { streamable, legacy, legacyMessage }
}
