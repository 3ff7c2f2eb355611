/** One request to an engine: on our own connections if it is plain HTTP, and else through the runtime's client. */
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import { isLoopback } from "../../../core/http/guard.ts"
import { connectionsTo } from "./connections.ts"
import type { Reply } from "./reply-reader.ts"

/** A POST of JSON when there is a body, and a GET otherwise. It fails with why no reply came. Interrupted, it hangs up. */
export type Transport = (url: URL, body?: unknown) => Effect.Effect<Reply, unknown>

/** Bun and Deno send it through a proxy that these variables name. */
function mayNeedProxy({ hostname }: URL): boolean {
  const { http_proxy, HTTP_PROXY, no_proxy, NO_PROXY } = process.env
  const spared = (no_proxy ?? NO_PROXY ?? "").split(/\s*,\s*/)
  return Boolean(http_proxy || HTTP_PROXY) && !isLoopback(hostname) && !spared.includes(hostname)
}

export const transportTo = Effect.fnUntraced(function* (address: URL, key: string | undefined) {
  const usual = throughClient(yield* HttpClient.HttpClient, key)
  // The runtime's client refuses a key that would break out of its header.
  const isPlain = address.protocol === "http:" && !address.username && /^[ -~]*$/.test(key ?? "")
  if (!isPlain || mayNeedProxy(address)) return usual
  const direct = onOwnConnections(address, key)
  const isRedirect = ({ status }: Reply) => status >= 300 && status < 400
  return ((url, body) =>
    Effect.flatMap(direct(url, body), (reply) =>
      isRedirect(reply) ? usual(url, body) : Effect.succeed(reply),
    )) satisfies Transport
})

function onOwnConnections(address: URL, key: string | undefined): Transport {
  const send = connectionsTo(address)
  const headers = `HTTP/1.1\r\nhost: ${address.host}\r\n${key ? `authorization: Bearer ${key}\r\n` : ""}`

  function requestOf({ pathname, search }: URL, body: unknown): string {
    if (body === undefined) return `GET ${pathname}${search} ${headers}\r\n`
    const json = JSON.stringify(body)
    const about = `content-type: application/json\r\ncontent-length: ${Buffer.byteLength(json)}\r\n`
    return `POST ${pathname}${search} ${headers}${about}\r\n${json}`
  }

  return (url, body) =>
    Effect.callback((resume) =>
      Effect.sync(
        send(requestOf(url, body), (outcome) =>
          resume(outcome instanceof Error ? Effect.fail(outcome) : Effect.succeed(outcome)),
        ),
      ),
    )
}

function throughClient(client: HttpClient.HttpClient, key: string | undefined): Transport {
  const headers = key ? { authorization: `Bearer ${key}` } : {}
  return (url, body) => {
    const request =
      body === undefined
        ? HttpClientRequest.get(url, { headers })
        : HttpClientRequest.bodyJsonUnsafe(HttpClientRequest.post(url, { headers }), body)
    return client.execute(request).pipe(
      Effect.flatMap(({ status, headers, text }) =>
        Effect.map(text, (text) => ({ status, text, retryAfter: Number(headers["retry-after"]) })),
      ),
      Effect.mapError(({ reason }) => reason.cause ?? reason._tag),
    )
  }
}
