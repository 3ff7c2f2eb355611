/**
 * Kubernetes' numbered channels over a WebSocket. The framing is here because a runtime's own WebSocket takes no client
 * certificate everywhere, and reads without waiting for its reader.
 */
import { randomBytes } from "node:crypto"
import * as Effect from "effect/Effect"
import { readerOf, writeTo } from "../../host/sockets.ts"
import { messageIn } from "../containers/http.ts"
import type { KubeApi } from "./api.ts"

/** The first that can close a program's input and leave its output open. Kubernetes 1.30 brought it. */
const PROTOCOL = "v5.channel.k8s.io"

const OPCODE = { continuation: 0, binary: 2, close: 8, ping: 9, pong: 10 }
const [FINAL, MASKED] = [0x80, 0x80]
const MOST_BYTES = 2 ** 15
const LONGEST_HEAD = 2 ** 14

function frame(opcode: number, payload: Uint8Array): Buffer {
  const { length } = payload
  const size = length < 126 ? [MASKED | length] : [MASKED | 126, length >> 8, length & 255]
  const mask = randomBytes(4)
  const masked = payload.map((byte, at) => byte ^ (mask[at & 3] ?? 0))
  return Buffer.concat([Uint8Array.of(FINAL | opcode, ...size), mask, masked])
}

export const openChannels = Effect.fnUntraced(function* (api: KubeApi, path: string, query: string) {
  const socket = yield* api.upgrade(path, query, {
    connection: "Upgrade",
    upgrade: "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": randomBytes(16).toString("base64"),
    "sec-websocket-protocol": PROTOCOL,
  })
  const read = readerOf(socket)

  yield* Effect.gen(function* () {
    let head = ""
    while (!head.endsWith("\r\n\r\n")) {
      const byte = head.length < LONGEST_HEAD && (yield* read(1))
      if (!byte) return yield* api.failed("the connection closed")
      head += byte.toString("latin1")
    }
    if (/^HTTP\/1.1 101/.test(head) && head.includes(PROTOCOL)) return
    const body = yield* read(Math.min(LONGEST_HEAD, Number(/content-length: (\d+)/i.exec(head)?.[1] ?? 0)))
    return yield* api.failed(messageIn(String(body ?? "")) || `${head.split("\r")[0]}, for ${PROTOCOL}`)
  }).pipe(api.inTime)

  /** Hands on each piece as it comes, until the connection ends. */
  const receive = Effect.fnUntraced(function* (onBytes: (channel: number, bytes: Buffer) => Effect.Effect<unknown>) {
    let channel: number | undefined
    while (true) {
      const [first = OPCODE.close, short = 0] = (yield* read(2)) ?? []
      const long = short < 126 ? undefined : yield* read(short === 126 ? 2 : 8)
      let left = short < 126 ? short : (long?.reduce((sum, byte) => sum * 256 + byte, 0) ?? 0)
      const opcode = first & 15
      if (opcode === OPCODE.close) return
      if (opcode === OPCODE.binary) channel = undefined
      do {
        const piece = yield* read(Math.min(left, MOST_BYTES))
        if (!piece) return
        left -= piece.length
        if (opcode === OPCODE.ping) socket.write(frame(OPCODE.pong, piece))
        if (opcode > OPCODE.binary) continue
        const bytes = channel === undefined ? piece.subarray(1) : piece
        channel ??= piece[0]
        if (channel !== undefined && bytes.length > 0) yield* onBytes(channel, bytes)
      } while (left > 0)
    }
  })

  const send = (channel: number, bytes: Uint8Array) =>
    Effect.suspend(() => {
      const frames = []
      for (let at = 0; at < bytes.length; at += MOST_BYTES)
        frames.push(frame(OPCODE.binary, Buffer.concat([Uint8Array.of(channel), bytes.subarray(at, at + MOST_BYTES)])))
      return writeTo(socket, Buffer.concat(frames))
    })

  // A load balancer may close a connection that stays quiet, as a server's does while the engine works.
  const keepUp = Effect.delay(
    Effect.suspend(() => writeTo(socket, frame(OPCODE.ping, new Uint8Array()))),
    "15 seconds",
  )
  yield* Effect.forkScoped(Effect.forever(keepUp))
  return { send, receive }
})
