/** Ports inside a sandbox. None is published: a connection is a small program's input and output. */
import { once } from "node:events"
import { createServer, type Socket } from "node:net"
import { Duplex, PassThrough } from "node:stream"
import * as NodeStream from "@effect/platform-node/NodeStream"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Stream from "effect/Stream"
import { runCommand } from "../../core/environment/command.ts"
import type { Fetch, Sandbox } from "../../core/environment/sandbox.ts"
import { environmentFault } from "../../core/errors.ts"
import { loadUndici } from "../host/undici.ts"

/** Programs that can join their input and output to the port that follows them. The first that is there is used. */
const RELAYS: Readonly<Record<string, ReadonlyArray<string>>> = {
  bash: ["-c", "exec 3<>/dev/tcp/127.0.0.1/$0 4<&0 || exit; { cat <&4 >&3; kill $$; } & exec cat <&3"],
  nc: ["127.0.0.1"],
  python3: [
    "-c",
    `import os, select, socket, sys
peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
while True:
    inward = 0 in select.select([0, peer], [], [])[0]
    data = os.read(0, 65536) if inward else peer.recv(65536)
    if not data: break
    peer.sendall(data) if inward else (sys.stdout.buffer.write(data), sys.stdout.flush())`,
  ],
  node: [
    "-e",
    'process.stdin.pipe(require("net").connect(+process.argv[1], "127.0.0.1").on("close", () => process.stdin.destroy())).pipe(process.stdout)',
  ],
}

const FIND_RELAY = 'for name; do command -v "$name" >/dev/null && echo "$name" && break; done'

/** Every run of Tiltyard's asks the system for free ports, and this keeps one run from taking one twice. */
const claimedOnHost = new Set<number>()

const freeOnHost = (port = 0) =>
  Effect.tryPromise(async () => {
    const probe = createServer().listen(port, "127.0.0.1")
    await once(probe, "listening")
    const found = Number(Reflect.get(Object(probe.address()), "port"))
    await once(probe.close(), "close")
    return found
  })

const claimOnHost: Sandbox["claimPort"] = Effect.fnUntraced(function* (wanted) {
  const taken = environmentFault(
    `Port ${wanted} is taken, and this sandbox shares the host's ports. Write {{PORT}} in its place, to get a free one.`,
  )
  const port = yield* Effect.mapError(freeOnHost(wanted), () => taken)
  if (claimedOnHost.has(port)) return yield* wanted ? taken : claimOnHost()
  claimedOnHost.add(port)
  yield* Effect.addFinalizer(() => Effect.sync(() => claimedOnHost.delete(port)))
  return port
})

/** `exec` is the sandbox's own. */
export function portsOf(
  exec: Sandbox["exec"],
  sharesHostNetwork: boolean,
): Pick<Sandbox, "sharesHostNetwork" | "claimPort" | "connect"> {
  let nextPort = 24_000

  const throughRelay = Effect.fnUntraced(function* (port: number) {
    const found = yield* runCommand({ exec }, { argv: ["/bin/sh", "-c", FIND_RELAY, "sh", ...Object.keys(RELAYS)] })
    const program = found.stdout.trim()
    const words = RELAYS[program]
    if (!words)
      return yield* environmentFault(`To reach a port, the sandbox needs one of: ${Object.keys(RELAYS).join(", ")}.`)
    const run = yield* FiberSet.makeRuntime()

    return (_: unknown, connected: (error: null, socket: Socket) => void): void => {
      const [inward, outward] = [new PassThrough(), new PassThrough()]
      const pass = (bytes: Uint8Array) =>
        Effect.callback<void>((resume) => void outward.write(bytes, () => resume(Effect.void)))
      const relay = Effect.gen(function* () {
        const process = yield* exec({ argv: [program, ...words, String(port)] })
        yield* Effect.forkScoped(Stream.runDrain(process.stderr))
        yield* Effect.forkScoped(Stream.runForEach(NodeStream.fromReadable({ evaluate: () => inward }), process.write))
        yield* Stream.runForEach(process.stdout, pass)
      })
      const fiber = run(relay.pipe(Effect.ignore, Effect.ensuring(Effect.sync(() => outward.end())), Effect.scoped))
      const socket = new Duplex({
        read: () => void outward.resume(),
        write: (bytes, _, done) => void inward.write(bytes, () => done()),
      }).on("close", () => fiber.interruptUnsafe())
      inward.on("error", () => {})
      outward.on("data", (bytes) => socket.push(bytes) || outward.pause()).on("end", () => socket.push(null))
      queueMicrotask(() => connected(null, socket as Socket))
    }
  })

  return {
    sharesHostNetwork,
    claimPort: sharesHostNetwork ? claimOnHost : (wanted) => Effect.sync(() => wanted ?? nextPort++),
    connect: Effect.fnUntraced(function* (port) {
      const undici = yield* loadUndici
      const route = sharesHostNetwork ? {} : { connect: yield* throughRelay(port) }
      const dispatcher = yield* Effect.acquireRelease(
        Effect.sync(() => new undici.Agent({ ...route, bodyTimeout: 0, headersTimeout: 0 })),
        (agent) => Effect.promise(() => agent.destroy()),
      )
      // undici's types for requests and responses are copies of the standard's.
      const fetch = undici.fetch as unknown as (url: URL, init: object) => ReturnType<Fetch>
      return (url, init) => {
        const { pathname, search } = new URL(url)
        const inside = Object.assign(new URL(`http://127.0.0.1:${port}`), { pathname, search })
        return fetch(inside, { ...init, dispatcher, redirect: sharesHostNetwork ? "manual" : "follow" })
      }
    }),
  }
}
