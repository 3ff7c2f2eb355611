/** A process's input and outputs, over a connection to the daemon. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { writeTo } from "../../host/sockets.ts"
import { splitOutputs } from "../containers/outputs.ts"
import type { DockerApi } from "./api.ts"

const HEADER_BYTES = 8
const STDERR = 2

/** Each frame has a header that gives its stream and its length. No frame is held whole. */
function makeUnframer() {
  let header = Buffer.alloc(0)
  let output: "stdout" | "stderr" = "stdout"
  let left = 0
  return function* (chunk: Uint8Array) {
    for (let at = 0; at < chunk.length; ) {
      const bytes = chunk.subarray(at, at + (left || HEADER_BYTES - header.length))
      at += bytes.length
      if (left > 0) {
        left -= bytes.length
        yield { output, bytes }
      } else {
        header = Buffer.concat([header, bytes])
        if (header.length < HEADER_BYTES) continue
        output = header[0] === STDERR ? "stderr" : "stdout"
        left = header.readUInt32BE(4)
        header = Buffer.alloc(0)
      }
    }
  }
}

export const attach = Effect.fnUntraced(function* (api: DockerApi, path: string, json?: unknown) {
  const { socket, received } = yield* api.hijack(path, json)
  const unframe = makeUnframer()
  const { reading, ...outputs } = yield* splitOutputs((deliver) =>
    Stream.runForEach(received, (chunk) =>
      Effect.forEach(unframe(chunk), ({ output, bytes }) => deliver(output, bytes), { discard: true }),
    ),
  )
  return {
    ...outputs,
    write: (bytes: Uint8Array) => writeTo(socket, bytes),
    endInput: Effect.sync(() => void socket.end()),
    closed: Fiber.join(reading),
  }
})
