/** One daemon's Engine API. Podman serves the same one. */
import { once } from "node:events"
import type { Socket } from "node:net"
import { Readable } from "node:stream"
import * as NodeStream from "@effect/platform-node/NodeStream"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type * as z from "zod"
import { describe, environmentFault, type Fault } from "../../../core/errors.ts"
import { messageIn, openHttp, readWhole } from "../containers/http.ts"
import { dial } from "./daemons.ts"

export interface Call {
  readonly query?: Readonly<Record<string, string>>
  readonly json?: unknown
  readonly tar?: Stream.Stream<Uint8Array, Fault>
  readonly headers?: Readonly<Record<string, string>>
  /** Statuses of failure that the caller deals with. */
  readonly allow?: ReadonlyArray<number>
}

const PATIENCE = "3 minutes"
const END_OF_HEAD = "\r\n\r\n"

async function openSocket(address: string): Promise<Socket> {
  const { socket, ready } = dial(address)
  await once(socket, ready)
  return socket.on("error", () => {})
}

export const makeDockerApi = Effect.fnUntraced(function* (address: string) {
  const failed = (error: unknown) => environmentFault(`Docker at ${address}: ${describe(error)}`)
  const inTime = <A, R>(work: Effect.Effect<A, Fault, R>) =>
    Effect.timeoutOrElse(work, { duration: PATIENCE, orElse: () => failed(`no answer in ${PATIENCE}`) })
  const { request, parse } = yield* openHttp("docker", () => openSocket(address), failed)

  /** Its body can be read for as long as the scope lasts, with no limit on time. */
  const stream = Effect.fnUntraced(function* (route: string, { query, json, tar, headers, allow = [] }: Call = {}) {
    const [method = "", path = ""] = route.split(" ")
    const body = tar ? Readable.from(Stream.toAsyncIterable(tar), { objectMode: false }) : JSON.stringify(json)
    const response = yield* request({
      method,
      path: `${path}?${new URLSearchParams(query)}`,
      headers: { "content-type": tar ? "application/x-tar" : "application/json", ...headers },
      body: body ?? null,
    })
    if (response.status < 400 || allow.includes(response.status)) return response
    const { status, text } = yield* readWhole(response)
    return yield* failed(messageIn(text) || `it answered ${status}`)
  })

  const send = (route: string, call?: Call) =>
    stream(route, call).pipe(Effect.flatMap(readWhole), Effect.scoped, inTime)

  /** Makes a request whose connection then carries a process's input and output. */
  const hijack = Effect.fnUntraced(function* (path: string, json?: unknown) {
    const socket = yield* Effect.acquireRelease(
      Effect.tryPromise({ try: () => openSocket(address), catch: failed }),
      (socket) => Effect.sync(() => socket.destroy()),
      { interruptible: true },
    )
    const body = json === undefined ? "" : JSON.stringify(json)
    const head = `POST ${path} HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Type: application/json`
    socket.write(`${head}\r\nContent-Length: ${Buffer.byteLength(body)}${END_OF_HEAD}${body}`)
    const pull = yield* Stream.toPull(
      Stream.ignore(NodeStream.fromReadable({ evaluate: () => socket, closeOnDone: false })),
    )
    let reply = Buffer.alloc(0)
    while (!reply.includes(END_OF_HEAD)) {
      reply = Buffer.concat([reply, ...(yield* Effect.mapError(pull, () => failed("the connection closed")))])
    }
    const rest = reply.subarray(reply.indexOf(END_OF_HEAD) + END_OF_HEAD.length)
    if (!/^HTTP\/1.\d (101|200)/.test(reply.toString("latin1", 0, 12)))
      return yield* failed(`${reply.subarray(0, reply.indexOf("\r\n"))} ${rest}`)
    return { socket, received: Stream.concat(Stream.make<[Uint8Array]>(rest), Stream.fromPull(Effect.succeed(pull))) }
  }, inTime)

  return {
    address,
    failed,
    stream,
    send,
    parse,
    hijack,
    ask: <A>(route: string, schema: z.ZodType<A>, call?: Call) =>
      Effect.flatMap(send(route, call), ({ text }) => parse(schema, text)),
  }
})

export type DockerApi = Effect.Success<ReturnType<typeof makeDockerApi>>
