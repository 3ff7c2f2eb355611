/** JSON over HTTP to an OpenAI-style server. Sampling changes nothing, so a request may be sent again. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Schedule from "effect/Schedule"
import * as z from "zod"
import { describe } from "../../core/errors.ts"

/** With no status, the server never answered. */
export class ApiError extends Data.TaggedError("ApiError")<{ readonly message: string; readonly status?: number }> {}

const RETRIES = 3
const CONTEXT_FULL =
  /maximum context length|context_length_exceeded|max_model_len|context (length|size|window)|prompt is too long/i

export const isContextFull = ({ status, message }: ApiError): boolean => status === 400 && CONTEXT_FULL.test(message)

const mayPass = ({ status }: ApiError): boolean => status === undefined || status === 429 || status >= 500

/** Users give the address with or without its `/v1`. */
function apiUrl(address: string, route: string): URL {
  const url = new URL(address)
  const base = url.pathname.replace(/\/+$/, "")
  url.pathname = `${/\/v\d[^/]*(\/|$)/.test(base) ? base : `${base}/v1`}/${route}`
  return url
}

export const makeApi = Effect.fnUntraced(function* (address: string, key: string | undefined) {
  const client = yield* HttpClient.HttpClient
  const headers = key ? { authorization: `Bearer ${key}` } : {}

  /** A POST when there is a body, and a GET otherwise. */
  return <A>(route: string, schema: z.ZodType<A>, body?: unknown): Effect.Effect<A, ApiError> => {
    const url = apiUrl(address, route)
    const fail = (what: string, status?: number) => {
      const message = `${url.origin}${url.pathname} ${key ? what.replaceAll(key, "[secret]") : what}`.slice(0, 1000)
      return new ApiError({ message, ...(status ? { status } : {}) })
    }
    const request =
      body === undefined
        ? HttpClientRequest.get(url, { headers })
        : HttpClientRequest.bodyJsonUnsafe(HttpClientRequest.post(url, { headers }), body)
    return Effect.gen(function* () {
      const { status, text } = yield* client.execute(request).pipe(
        Effect.flatMap((response) => Effect.map(response.text, (text) => ({ status: response.status, text }))),
        Effect.mapError(({ reason }) => fail(`cannot be reached: ${describe(reason.cause ?? reason._tag)}`)),
      )
      if (status !== 200) return yield* fail(`answered ${status}: ${text}`, status)
      return yield* Effect.try({
        try: () => schema.parse(JSON.parse(text)),
        catch: (error) =>
          fail(`gave an unexpected reply: ${error instanceof z.ZodError ? z.prettifyError(error) : text}`, status),
      })
    }).pipe(Effect.retry({ while: mayPass, times: RETRIES, schedule: Schedule.exponential("250 millis", 3) }))
  }
})
