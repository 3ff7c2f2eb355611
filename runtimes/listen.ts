/** Serves an app of ours, on loopback unless told otherwise, and then only with a token. */
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:http"
import { hostname } from "node:os"
import { getRequestListener } from "@hono/node-server"
import * as Effect from "effect/Effect"
import type { Hono } from "hono"
import { BadInput, describe, RunFailed } from "../core/errors.ts"
import { type Guarded, guarded, isLoopback } from "../core/http/guard.ts"

/** Gives the address for clients, with the token in it if we made that up. */
export const listen = Effect.fnUntraced(function* (app: Hono<Guarded>, host: string, port: number) {
  const given = process.env.TILTYARD_TOKEN || undefined
  if (given && !/^[\w.~-]+$/.test(given)) {
    return yield* new BadInput({ message: "TILTYARD_TOKEN may hold only letters, digits and . _ ~ -" })
  }
  const loopback = isLoopback(host)
  const made = given || loopback ? undefined : randomBytes(24).toString("base64url")
  const server = createServer(
    // Longer than clients keep an idle connection, or one would send on it just as it closes.
    { keepAliveTimeout: 120_000 },
    getRequestListener(guarded(app, { loopback, token: given ?? made }), { overrideGlobalObjects: false }),
  )
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      server.close()
      server.closeAllConnections()
    }),
  )
  yield* Effect.tryPromise({
    try: () => once(server.listen({ port, host, backlog: 8192 }), "listening"),
    catch: (error) =>
      new RunFailed({ message: `Cannot listen on ${host}:${port}: ${describe(error)}. Try another --port.` }),
  })
  const name = ["0.0.0.0", "::"].includes(host) ? hostname() : host.includes(":") ? `[${host}]` : host
  return `http://${name}:${Reflect.get(Object(server.address()), "port")}${made ? `/token/${made}` : ""}`
})
