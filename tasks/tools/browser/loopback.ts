/** The browser's own servers listen on a free port of this machine alone. */
import { once } from "node:events"
import type { AddressInfo, Server } from "node:net"
import * as Effect from "effect/Effect"
import { describe, environmentFault } from "../../../core/errors.ts"

/** Gives the port. `name` begins the fault's message. */
export const listenOnLoopback = Effect.fnUntraced(function* (server: Server, name: string) {
  yield* Effect.addFinalizer(() => Effect.sync(() => server.close()))
  yield* Effect.tryPromise({
    try: () => once(server.on("error", () => {}).listen(0, "127.0.0.1"), "listening"),
    catch: (error) => environmentFault(`${name} cannot listen: ${describe(error)}`),
  })
  return (server.address() as AddressInfo).port
})
