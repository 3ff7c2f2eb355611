/**
 * Joins outside clients' MCP sessions to one server of a lease. Messages pass as they are, but a client gets only
 * what the agent would: the task's tools, within its limits, with its secrets taken out.
 */

import { Server as Peer } from "@modelcontextprotocol/sdk/server/index.js"
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import {
  ErrorCode,
  ResultSchema,
  type ServerNotification,
  type ServerRequest,
} from "@modelcontextprotocol/sdk/types.js"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Predicate from "effect/Predicate"
import type { Lease } from "../../environment/lease.ts"
import { jsonSchemaValidator, type McpMessage, type McpResult, NO_TIMEOUT } from "../../environment/mcp-client.ts"
import { Refused, type Server } from "../../environment/server.ts"
import { OUT_OF_TIME } from "../../episode/tool-calls.ts"
import { mapText } from "../../task/secrets.ts"

type Extra = Parameters<NonNullable<Peer["fallbackRequestHandler"]>>[1]

/** Clients often leave without ending their sessions. Past this many, the oldest is closed. */
const MOST_SESSIONS = 64
const CAPABILITY_FOR: Readonly<Record<string, "sampling" | "elicitation">> = {
  "sampling/createMessage": "sampling",
  "elicitation/create": "elicitation",
}

export const makeBridge = Effect.fnUntraced(function* (lease: Lease, name: string, server: Server) {
  const run = yield* FiberSet.makeRuntimePromise()
  const peers = new Set<Peer>()
  const underWay = new Set<{ readonly peer: Peer; readonly extra: Extra }>()
  const shown = new Map(
    [...lease.tools.values()].flatMap((tool) => (tool.home?.server === name ? [[tool.home.name, tool]] : [])),
  )
  const isShown = (tool: unknown) => lease.spec.tools === undefined || shown.has(String(tool))
  const redacted = <A>(value: A): A => mapText(value, lease.task.redact) as A
  yield* Effect.addFinalizer(() => Effect.promise(() => Promise.allSettled([...peers].map((peer) => peer.close()))))

  yield* server.listen({
    async onNotification(message) {
      const token = message.params?.progressToken
      const isAboutRequest = token !== undefined || message.method === "notifications/message"
      const about = [...underWay].findLast(
        ({ extra }) => isAboutRequest && (token === undefined || extra._meta?.progressToken === token),
      )
      const notification = redacted(message) as ServerNotification
      if (about) await about.extra.sendNotification(notification)
      else if (token === undefined) await Promise.allSettled([...peers].map((peer) => peer.notification(notification)))
    },
    async onRequest({ method, params }, signal) {
      const capability = CAPABILITY_FOR[method]
      const asker = [...underWay].findLast(({ peer }) => capability && peer.getClientCapabilities()?.[capability])
      if (!asker) throw { code: ErrorCode.MethodNotFound, message: `This client does not answer ${method}.` }
      return asker.extra.sendRequest(redacted({ method, params }) as ServerRequest, ResultSchema, {
        signal,
        timeout: NO_TIMEOUT,
      })
    },
  })

  const forward = Effect.fnUntraced(function* ({ method, params }: McpMessage) {
    if (method === "tools/call" && !isShown(params?.name)) {
      return yield* new Refused({
        message: `Unknown tool "${params?.name}".`,
        answer: { code: ErrorCode.InvalidParams },
      })
    }
    if (method === "tools/call") yield* shown.get(String(params?.name))?.turn ?? Effect.void
    const reply = server.send({ method, params })
    const result = yield* Effect.timeoutOrElse(
      lease.environment.activity.during(name, lease.agent.intercept?.(name, { method, params }, reply) ?? reply),
      {
        duration: lease.spec.limits.toolSeconds * 1000,
        orElse: () => new Refused({ message: OUT_OF_TIME, answer: { code: ErrorCode.RequestTimeout } }),
      },
    )
    if (method !== "tools/list" || !Array.isArray(result.tools)) return result
    return { ...result, tools: result.tools.filter((tool) => Predicate.isObject(tool) && isShown(tool.name)) }
  })

  async function answer(peer: Peer, request: McpMessage, extra: Extra): Promise<McpResult> {
    const entry = { peer, extra }
    underWay.add(entry)
    const result = await run(Effect.result(forward(request)), { signal: extra.signal }).finally(() =>
      underWay.delete(entry),
    )
    if (result._tag === "Success") return redacted(result.success)
    const { code = ErrorCode.InternalError, data = undefined } =
      (result.failure._tag === "Refused" && result.failure.answer) || {}
    throw redacted({ code, data, message: result.failure.message.replace(/^MCP error -?\d+: /, "") })
  }

  /** Starts one session on a transport. */
  return async (transport: Transport): Promise<void> => {
    const {
      info = { name, version: "0" },
      capabilities: { tasks: _, ...capabilities },
      instructions,
    } = server.about
    const peer = new Peer(info, {
      capabilities,
      jsonSchemaValidator,
      ...(instructions && { instructions: redacted(instructions) }),
    })
    peer.removeRequestHandler("logging/setLevel")
    peer.fallbackRequestHandler = (request, extra) => answer(peer, request, extra)
    peer.onclose = () => peers.delete(peer)
    if (peers.size >= MOST_SESSIONS) await [...peers][0]?.close()
    peers.add(peer)
    await peer.connect(transport)
  }
})

export type Bridge = Effect.Success<ReturnType<typeof makeBridge>>
