/** JSON over HTTP to an OpenAI-style server. Sampling changes nothing, so a request may be sent again. */
import * as Arr from "effect/Array"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as z from "zod"
import { bracketed } from "../../core/bracketed.ts"
import type { EngineLoad } from "../../core/episode/engine.ts"
import { describe } from "../../core/errors.ts"
import { kept } from "../../core/kept.ts"
import type { Reply } from "./http/reply-reader.ts"
import { transportTo } from "./http/transport.ts"

/** With no status, the server never answered. */
export class ApiError extends Data.TaggedError("ApiError")<{ readonly message: string; readonly status?: number }> {}

const RETRIES = 3
const CONTEXT_FULL =
  /maximum (model|allowed) length|context_length_exceeded|max_model_len|context (length|size|window)|prompt is too long/i

export const isContextFull = ({ status, message }: ApiError): boolean => status === 400 && CONTEXT_FULL.test(message)

const mayPass = ({ status }: ApiError): boolean => status === undefined || status >= 500

export const retrying = <A>(request: Effect.Effect<A, ApiError>, retried = 0): Effect.Effect<A, ApiError> =>
  Effect.catch(request, (error) =>
    mayPass(error) && retried < RETRIES ? Effect.delay(retrying(request, retried + 1), 250 * 3 ** retried) : error,
  )

/** Longer than a minute, which is what most quotas are counted over. */
const THROTTLE_SECONDS = 90

/** Users give the address with or without its `/v1`. A route that begins with `../` is beside that. */
export function apiUrl(address: string, target: string): URL {
  const url = new URL(address)
  const [route, query] = target.split("?")
  if (query) url.search = url.search ? `${url.search}&${query}` : query
  const base = url.pathname.replace(/\/+$/, "")
  url.pathname = `${/\/v\d[^/]*(\/|$)/.test(base) ? base : `${base}/v1`}/${route}`
  return url
}

/** A URL's user and query are where a key would be. */
export function withoutKeys(address: string): string {
  const { origin, pathname } = new URL(address)
  return origin + pathname
}

export const makeApi = Effect.fnUntraced(function* (address: string, key: string | undefined) {
  const send = yield* transportTo(new URL(address), key)
  const urls = new Map<string, URL>()
  const urlOf = (route: string) => kept(urls, route, () => apiUrl(address, route))
  const requests = { sent: 0, refused: 0 }
  const counted = <A, E>(as: keyof typeof requests, work: Effect.Effect<A, E>) =>
    bracketed(work, () => {
      requests[as]++
      return () => requests[as]--
    })

  const failure = (url: URL, what: string, status?: number) => {
    const message = `${url.origin}${url.pathname} ${key ? what.replaceAll(key, "[secret]") : what}`.slice(0, 1000)
    return new ApiError({ message, ...(status ? { status } : {}) })
  }

  /** Waits out a rate limit, though not an account with no credit. */
  const patiently = (url: URL, body: unknown, waited = 0): Effect.Effect<Reply, unknown> =>
    Effect.flatMap(send(url, body), (reply) => {
      if (reply.status !== 429 || reply.text.includes("insufficient_quota") || waited > THROTTLE_SECONDS)
        return Effect.succeed(reply)
      const asked = Math.min(reply.retryAfter, THROTTLE_SECONDS) || Math.min(0.25 + waited / 2, 10)
      return Effect.flatMap(Random.next, (jitter) => {
        const seconds = asked * (1 + jitter / 2)
        return Effect.andThen(counted("refused", Effect.sleep(seconds * 1000)), () =>
          patiently(url, body, waited + seconds),
        )
      })
    })

  function read<A>(url: URL, { status, text }: Reply, schema: z.ZodType<A> | undefined): Effect.Effect<A, ApiError> {
    if (status !== 200) return failure(url, `answered ${status}: ${text}`, status)
    try {
      return Effect.succeed(schema?.parse(JSON.parse(text)) as A)
    } catch (error) {
      const why = error instanceof z.ZodError ? z.prettifyError(error) : text
      return failure(url, `gave an unexpected reply: ${why}`, status)
    }
  }

  /** With no `schema`, the reply may be any text. */
  function once<A = void>(route: string, schema: z.ZodType<A> | undefined, body?: unknown) {
    const url = urlOf(route)
    return Effect.matchEffect(counted("sent", patiently(url, body)), {
      onSuccess: (reply) => read(url, reply, schema),
      onFailure: (cause) => failure(url, `cannot be reached: ${describe(cause)}`),
    })
  }

  return {
    name: withoutKeys(address),
    once,
    call: <A>(route: string, schema: z.ZodType<A>, body?: unknown) => retrying(once(route, schema, body)),
    tell: (route: string, body: object) => retrying(once(route, undefined, body)),
    /** For a route that a server, or a proxy before it, may lack. */
    ifServed: <A>(route: string, schema: z.ZodType<A>, body?: unknown): Effect.Effect<A | undefined> =>
      Effect.orElseSucceed(once(route, schema, body), () => undefined),
    ping: Effect.isSuccess(send(urlOf("models"))),
    /** In Prometheus's text format. Empty if it has none. */
    metrics: send(urlOf("../metrics")).pipe(
      Effect.map(({ status, text }) => (status === 200 ? text : "")),
      Effect.orElseSucceed(() => ""),
    ),
    /** Its load, while many requests wait out a rate limit. At other times it may be as full, and not say. */
    throttled: Effect.sync((): EngineLoad | undefined => {
      const { sent, refused } = requests
      return refused > sent / 4 ? { running: sent - refused, waiting: refused } : undefined
    }),
  }
})

export type Api = Effect.Success<ReturnType<typeof makeApi>>

/** One for each replica. */
export function makeApis(addresses: string | ReadonlyArray<string>, key: string | undefined) {
  const [first = "", ...others] = [addresses].flat()
  return Effect.forEach(Arr.make(first, ...others), (address) => makeApi(address, key))
}
