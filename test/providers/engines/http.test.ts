/** The engines' own HTTP client, against Node's server and against bytes written by hand. */
import { once } from "node:events"
import { createServer as createHttpServer } from "node:http"
import { createServer } from "node:net"
import { text } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { describe, expect, it, onTestFinished } from "vitest"
import { ReplyReader } from "../../../providers/engines/http/reply-reader.ts"
import { transportTo } from "../../../providers/engines/http/transport.ts"
import { runtimes, start } from "../../support/cli.ts"
import { folderWith, onPlatform, root } from "../../support/machine.ts"

const BODY = '{"text":"晴れ\r\n\r\n0\r\n"}'
const LENGTH = Buffer.byteLength(BODY)
const WHOLE = {
  length: `HTTP/1.1 200 OK\r\nX-Content-Length: 1\r\nContent-Length:  ${LENGTH} \r\n\r\n${BODY}`,
  chunks: `HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2;x=y\r\n{"\r\n${(LENGTH - 2).toString(16)}\r\n${BODY.slice(2)}\r\n0\r\nA: b\r\n\r\n`,
  "a hint first": `HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200\r\ncontent-length: ${LENGTH}\r\n\r\n${BODY}`,
}

describe("a reply", () => {
  it.each(Object.keys(WHOLE))("with %s is read at its last byte, however it is cut up in one reused buffer", (kind) => {
    const bytes = Buffer.from(WHOLE[kind])
    return fc.assert(
      fc.property(fc.uniqueArray(fc.integer({ min: 1, max: bytes.length - 1 }), { size: "medium" }), (cuts) => {
        const [reader, inbox] = [new ReplyReader(), Buffer.alloc(bytes.length)]
        const ends = [...cuts.toSorted((a, b) => a - b), bytes.length]
        const read = ends.map((end, at) =>
          reader.add(inbox.subarray(0, bytes.copy(inbox.fill(0), 0, ends[at - 1] ?? 0, end))),
        )
        expect(read).toEqual([...cuts.map(() => undefined), { status: 200, text: BODY, retryAfter: Number.NaN }])
        expect(reader.isReusable).toBe(true)
      }),
      { seed: 3 },
    )
  })
})

async function clientOf(server, key?) {
  const sockets = []
  await once(
    server.on("connection", (socket) => sockets.push(socket.on("error", () => {}))).listen(0, "127.0.0.1"),
    "listening",
  )
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy()
    server.close()
  })
  const url = new URL(`http://127.0.0.1:${server.address().port}/v1/echo?a=b c`)
  const send = await onPlatform(transportTo(url, key))
  return { sockets, ask: (body, options?) => Effect.runPromise(send(url, body), options) }
}

const saying = (bytes) => clientOf(createServer((socket) => socket.once("data", () => socket.end(bytes))))

describe("the transport", () => {
  it("gives each of many requests its own reply, on as many connections as were ever in use at once", async () => {
    const echo = createHttpServer(async (request, response) => {
      response.write(`${request.method} ${request.url} ${request.headers.authorization} `)
      response.end(await text(request))
    })
    const { ask, sockets } = await clientOf(echo, "key")
    for (const round of [0, 1, 2]) {
      const bodies = Array.from({ length: 20 }, (_, at) => ({ round, text: "é".repeat(at ** 4) }))
      const replies = await Promise.all(bodies.map((body) => ask(body)))
      expect(replies.map(({ text }) => text)).toEqual(
        bodies.map((body) => `POST /v1/echo?a=b%20c Bearer key ${JSON.stringify(body)}`),
      )
    }
    expect(sockets).toHaveLength(20)
  })

  it("hangs up when it is interrupted, and the next request does not get that reply", async () => {
    const server = createHttpServer()
    const { ask } = await clientOf(server)
    const stop = new AbortController()
    const abandoned = expect(ask({}, { signal: stop.signal })).rejects.toThrow()
    const [, first] = await once(server, "request")
    stop.abort()
    await Promise.all([abandoned, once(first, "close")])
    server.on("request", (_, response) => response.end("second"))
    expect((await ask({})).text).toBe("second")
  })

  it.each([
    ["says that it closes", "HTTP/1.1 200 OK\r\nConnection: close\r\ncontent-length: 2\r\n\r\nok"],
    ["ends its reply by closing", "HTTP/1.0 200 OK\r\n\r\nok"],
    ["says more than its length", "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nokHTTP/1.1 500 No\r\n\r\n"],
  ])("takes a new connection after a server that %s", async (_, bytes) => {
    const { ask, sockets } = await saying(bytes)
    expect([(await ask({})).text, (await ask({})).text, sockets.length]).toEqual(["ok", "ok", 2])
  })

  it.each([
    ["HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n[1, 2]", /closed the connection/],
    ["HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n", /closed the connection/],
    ["HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\nok\r\n0\r\n\r\n", /longer than it says/],
    ["HTTP/1.1 200 OK\r\ncontent-length: -1\r\n\r\n", /not HTTP/],
    ["SSH-2.0-OpenSSH\r\n\r\n", /not HTTP/],
  ])("takes %j for no reply", async (bytes, why) => {
    await expect((await saying(bytes)).ask({})).rejects.toThrow(why)
  })

  it.for(Object.keys(runtimes))("gives up, on %s, on a server that falls silent in mid-reply", async (runtime) => {
    const server = createServer((socket) => socket.once("data", () => socket.write("HTTP/1.1 200 OK\r\n")))
    await clientOf(server)
    const script = `import { connectionsTo } from "${root}/providers/engines/http/connections.ts"
      const send = connectionsTo(new URL("http://127.0.0.1:${server.address().port}"), 300)
      send("GET / HTTP/1.1\\r\\n\\r\\n", ({ message }) => console.log(message))`
    const file = `${folderWith({ "ask.mjs": script })}/ask.mjs`
    const { stdout, code } = await start(runtimes[runtime].with(-1, file)).done
    expect([stdout, code]).toEqual(["it said nothing for 0.3 s\n", 0])
  })

  it("sends no key that would end its header", async () => {
    const seen = []
    const server = createHttpServer(({ headers }, response) => response.end(String(seen.push(headers))))
    await expect((await clientOf(server, "key\r\nx-forged: 1")).ask({})).rejects.toThrow()
    expect(seen).toEqual([])
  })
})
