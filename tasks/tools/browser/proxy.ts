/**
 * One episode's only way to the network: a SOCKS5 proxy on loopback. Pages, redirects, workers and WebSockets all pass
 * through it, and it looks names up itself, so what it checks is what it connects to.
 */
import { once } from "node:events"
import { connect, createServer, type Socket } from "node:net"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { describe } from "../../../core/errors.ts"
import { type Allow, allowedAddresses } from "../addresses.ts"
import { ONLY_SITE, SITE } from "../site.ts"
import { listenOnLoopback } from "./loopback.ts"

interface Policy {
  readonly allow: Allow
  /** The hosts and ports of the start pages, as `placeOf` writes them. They may be private. */
  readonly home: ReadonlySet<string>
  /** What may be received between two calls of `reset`. */
  readonly bytes: number
  /** Where a `site` is served, which is then all that can be reached. */
  readonly sitePort?: number | undefined
}

const MOST_CONNECTIONS = 512

export function placeOf(url: string): string {
  const { hostname = "", port, protocol } = URL.parse(url) ?? {}
  return `${hostname.replace(/^\[|\]$/g, "")}:${port || (protocol === "https:" ? 443 : 80)}`
}

/** Chromium offers one way to sign in, which is none, and names every host in text. */
const GREETING = 3
const BY_NAME = Buffer.of(5, 1, 0, 3)

const reply = (code: number) => Buffer.of(5, code, 0, 1, 0, 0, 0, 0, 0, 0)

const destinationOf = (client: Socket) =>
  Effect.callback<{ readonly host: string; readonly port: number }, string>((resume) => {
    let held = Buffer.alloc(0)
    client.on("data", function hear(chunk: Buffer) {
      if (held.length === 0) client.write(Buffer.of(5, 0))
      held = Buffer.concat([held, chunk])
      const request = held.subarray(GREETING)
      const end = 5 + (request[4] ?? 0)
      if (request.length < end + 2) return
      client.off("data", hear).pause()
      if (!request.subarray(0, 4).equals(BY_NAME)) return resume(Effect.fail("Not a request to connect."))
      resume(Effect.succeed({ host: request.toString("latin1", 5, end), port: request.readUInt16BE(end) }))
    })
  })

const closing = (socket: Socket) =>
  Effect.callback<void>((resume) => {
    if (socket.destroyed) resume(Effect.void)
    else socket.once("close", () => resume(Effect.void))
  })

const owned = (make: () => Socket) =>
  Effect.acquireRelease(
    Effect.sync(() => make().on("error", () => {})),
    (socket) => Effect.sync(() => socket.destroy()),
  )

const dial = (host: string, port: number) =>
  Effect.tap(
    owned(() => connect({ host, port, noDelay: true })),
    (socket) => Effect.tryPromise({ try: () => once(socket, "connect"), catch: describe }),
  )

export const startProxy = Effect.fnUntraced(function* ({ allow, home, bytes, sitePort }: Policy) {
  const failures = new Map<string, string>()
  let received = 0

  function reach(host: string, port: number) {
    const place = `${host}:${port}`
    if (sitePort) return place === placeOf(SITE.href) ? dial("127.0.0.1", sitePort) : Effect.fail(ONLY_SITE)
    return allowedAddresses(host, home.has(place) || allow).pipe(
      Effect.mapError(({ message }) => message),
      Effect.flatMap((addresses) => Effect.firstSuccessOf(addresses.map((address) => dial(address, port)))),
    )
  }

  const serve = Effect.fnUntraced(function* (client: Socket) {
    const { host, port } = yield* destinationOf(client)
    const place = `${host}:${port}`
    const upstream = yield* reach(host, port).pipe(
      Effect.tapError((why) =>
        Effect.sync(() => {
          if (failures.size < MOST_CONNECTIONS) failures.set(place, why)
        }),
      ),
    )
    failures.delete(place)
    client.write(reply(0))
    upstream.on("data", (chunk: Buffer) => {
      received += chunk.length
      if (received > bytes) client.destroy()
    })
    upstream.once("error", () => client.destroy())
    client.pipe(upstream).pipe(client)
  })

  const run = yield* FiberSet.makeRuntime()
  const server = createServer({ noDelay: true }, (client) => {
    const refuse = Effect.sync(() => client.end(reply(2)).resume())
    const serving = Effect.andThen(
      Effect.catch(serve(client), () => refuse),
      Effect.never,
    )
    run(
      Effect.scoped(
        Effect.andThen(
          owned(() => client),
          Effect.raceFirst(serving, closing(client)),
        ),
      ),
    )
  })
  server.maxConnections = MOST_CONNECTIONS
  const port = yield* listenOnLoopback(server, "The browser's proxy")

  return {
    url: `socks5://127.0.0.1:${port}`,
    /** Why it could not connect to this URL's host. Chromium says only that the proxy failed. */
    failure: (url: string): string | undefined => failures.get(placeOf(url)),
    isSpent: (): boolean => received > bytes,
    reset(): void {
      failures.clear()
      received = 0
    },
  }
})
