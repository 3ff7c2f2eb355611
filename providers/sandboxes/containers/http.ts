/** HTTP to a container runtime's API, over sockets that the caller opens. */
import type { Socket } from "node:net"
import type { Readable } from "node:stream"
import * as NodeStream from "@effect/platform-node/NodeStream"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as z from "zod"
import type { Fault } from "../../../core/errors.ts"
import { loadUndici } from "../../host/undici.ts"

interface Request {
  readonly method: string
  readonly path: string
  readonly headers: Readonly<Record<string, string>>
  readonly body: Readable | string | null
}

export interface Response {
  readonly status: number
  readonly body: Stream.Stream<Uint8Array, Fault>
}

/** `host` is only for the header of that name. */
export const openHttp = Effect.fnUntraced(function* (
  host: string,
  dial: () => Promise<Socket>,
  failed: (error: unknown) => Fault,
) {
  const { Pool } = yield* loadUndici
  const pool = yield* Effect.acquireRelease(
    Effect.sync(
      () =>
        new Pool(`http://${host}`, {
          headersTimeout: 0,
          bodyTimeout: 0,
          connect: (_, done) =>
            void dial().then(
              (socket) => done(null, socket),
              (error) => done(error, null),
            ),
        }),
    ),
    (pool) => Effect.promise(() => pool.destroy()),
  )

  /** Its body can be read for as long as the scope lasts, with no limit on time. */
  const request = Effect.fnUntraced(function* (given: Request): Effect.fn.Return<Response, Fault, Scope.Scope> {
    const signal = yield* Effect.abortSignal
    const response = yield* Effect.tryPromise({ try: () => pool.request({ ...given, signal }), catch: failed })
    // One that nobody reads fails when the scope closes.
    response.body.on("error", () => {})
    const body = NodeStream.fromReadable<Uint8Array, Fault>({ evaluate: () => response.body, onError: failed })
    return { status: response.statusCode, body }
  })

  const parse = <A>(schema: z.ZodType<A>, text: string) =>
    Effect.try({ try: () => schema.parse(JSON.parse(text)), catch: failed })

  return { request, parse }
})

export const readWhole = ({ status, body }: Response) =>
  Effect.map(Stream.mkString(Stream.decodeText(body)), (text) => ({ status, text }))

const Refusal = z.object({ message: z.string() })

/** What the body of a refusal says. */
export function messageIn(text: string): string {
  try {
    return Refusal.parse(JSON.parse(text)).message
  } catch {
    return text.trim().slice(0, 500)
  }
}
