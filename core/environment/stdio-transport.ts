/** MCP's stdio framing over a sandbox's process. No message, however long, is held past a limit. */
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import { type JSONRPCMessage, JSONRPCMessageSchema } from "@modelcontextprotocol/sdk/types.js"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Process } from "./sandbox.ts"

const NEWLINE = 10

export function stdioTransport(process: Process, mostBytes: number, onOverflow: () => void) {
  const encoder = new TextEncoder()
  const decoder = new TextDecoder()
  const transport: Transport = {
    start: async () => {},
    send: (message) => Effect.runPromise(process.write(encoder.encode(`${JSON.stringify(message)}\n`))),
    close: async () => transport.onclose?.(),
  }

  let line = ""
  let bytes = 0
  function take(piece: Uint8Array): void {
    const fitted = bytes <= mostBytes
    bytes += piece.length
    line = bytes <= mostBytes ? line + decoder.decode(piece, { stream: true }) : ""
    if (fitted && bytes > mostBytes) onOverflow()
  }

  function endLine(): void {
    const message = parse(line)
    decoder.decode()
    line = ""
    bytes = 0
    if (message) transport.onmessage?.(message)
  }

  const read = Stream.runForEach(process.stdout, (chunk) =>
    Effect.sync(() => {
      let start = 0
      for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
        take(chunk.subarray(start, end))
        endLine()
        start = end + 1
      }
      take(chunk.subarray(start))
    }),
  )
  return { transport, read }
}

/** Servers also print banners and logs to standard output, and not always with a line's end. */
function parse(line: string): JSONRPCMessage | undefined {
  try {
    return JSONRPCMessageSchema.parse(JSON.parse(line))
  } catch {
    const start = line.search(/\{\s*"(jsonrpc|result|error|id|method)"/)
    return start > 0 ? parse(line.slice(start)) : undefined
  }
}
