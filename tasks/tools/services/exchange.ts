/** One HTTP request with a bounded reply. It goes through undici on every runtime, which never repeats or redirects one. */
import { pipeline, type Readable } from "node:stream"
import { constants, createBrotliDecompress, createUnzip } from "node:zlib"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type { Dispatcher } from "undici"
import { describe } from "../../../core/errors.ts"

export interface Reply {
  readonly status: number
  header(name: string): string | undefined
  readonly bytes: Buffer
  /** Whether there was more than the limit. */
  readonly isCut: boolean
}

/** `unsent` if the other side cannot have seen the request. */
export class NoReply extends Data.TaggedError("NoReply")<{ readonly message: string; readonly unsent: boolean }> {}

const UNSENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"]

function noReply(error: unknown): NoReply {
  const { code, syscall } = Object(error)
  // The error of a name with several addresses has no message.
  return new NoReply({
    message: describe(error) || String(code),
    unsent: UNSENT.includes(code) || syscall === "connect",
  })
}

function unpacked(body: Readable, encoding = ""): Readable {
  if (/^br$/i.test(encoding)) return pipeline(body, createBrotliDecompress(), () => {})
  if (!/^((x-)?gzip|deflate)$/i.test(encoding)) return body
  return pipeline(body, createUnzip({ finishFlush: constants.Z_SYNC_FLUSH }), () => {})
}

/** `most` counts bytes after decompression. */
export const exchange = (dispatcher: Dispatcher, request: Dispatcher.RequestOptions, most: number) =>
  Effect.tryPromise({
    async try(signal): Promise<Reply> {
      // The caller has the time limit.
      const response = await dispatcher.request({ ...request, signal, headersTimeout: 0, bodyTimeout: 0 })
      const header = (name: string) => [response.headers[name]].flat()[0]
      const chunks: Array<Buffer> = []
      let size = 0
      for await (const chunk of unpacked(response.body, header("content-encoding"))) {
        chunks.push(chunk)
        size += chunk.length
        if (size > most) break
      }
      const bytes = Buffer.concat(chunks, Math.min(size, most))
      return { status: response.statusCode, header, bytes, isCut: size > most }
    },
    catch: noReply,
  })
