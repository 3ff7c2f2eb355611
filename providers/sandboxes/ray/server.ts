/** A node's own sandboxes, offered to the one Tiltyard process that has the key. */
import { once } from "node:events"
import { createServer, type Socket } from "node:net"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type { Sandboxes } from "../../../core/environment/sandbox.ts"
import { describe, environmentFault } from "../../../core/errors.ts"
import { answerCalls, SILENCE } from "./answers.ts"
import { type Call, type Opened, receiveJson } from "./calls.ts"
import { newKey, openLink } from "./link.ts"

export const serveSandboxes = Effect.fnUntraced(function* (
  sandboxes: Sandboxes["Service"],
  address: string,
  takeNotices: () => ReadonlyArray<string>,
) {
  const key = newKey()
  const { take, copies, ended } = yield* answerCalls(sandboxes, takeNotices)
  const serve = Effect.fnUntraced(
    function* (socket: Socket) {
      yield* Effect.addFinalizer(() => Effect.sync(() => socket.destroy()))
      const greeted = Effect.flatMap(openLink(socket, key, "node"), (link) =>
        Effect.map(receiveJson<Call>(link), (call) => ({ link, call })),
      )
      const { link, call } = yield* Effect.timeout(greeted, SILENCE)
      yield* take(call, link)
    },
    Effect.scoped,
    (serving) => Effect.ignore(serving),
  )

  const run = yield* FiberSet.makeRuntime<ChildProcessSpawner>()
  const server = createServer((socket) => run(serve(socket.on("error", () => {}))))
  yield* Effect.addFinalizer(() => Effect.sync(() => server.close()))
  yield* Effect.tryPromise({
    try: () => once(server.listen({ host: address, port: 0, backlog: 4096 }), "listening"),
    catch: (error) => environmentFault(`it cannot listen on ${address}: ${describe(error)}`),
  })
  const { kind, runsImages, nests, enforces } = sandboxes
  const port = Number(Reflect.get(Object(server.address()), "port"))
  return {
    opened: { kind, runsImages, nests, enforces, port, key, copies } satisfies Opened,
    ended,
  }
})
