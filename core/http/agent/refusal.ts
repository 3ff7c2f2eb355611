/** Errors in the shape of OpenAI's API. */
import * as Data from "effect/Data"

export class Refusal extends Data.TaggedError("Refusal")<{
  readonly status: 400 | 404 | 409 | 413 | 429 | 500 | 502 | 503
  readonly message: string
  /** The request's field that is the cause. */
  readonly param?: string | undefined
  readonly code?: string
  /** Whether the same request may safely be sent again, and may then succeed. */
  readonly retry?: boolean
}> {}

export const invalid = (param: string, message: string, code = "invalid_value"): Refusal =>
  new Refusal({ status: 400, param, code, message: `${param}: ${message}` })

export function errorBody({ status, message, param, code }: Refusal) {
  const type = status >= 500 ? "server_error" : status === 429 ? "rate_limit_error" : "invalid_request_error"
  return { error: { message, type, param: param ?? null, code: code ?? null } }
}

/** Without `x-should-retry`, OpenAI's clients send a request again after any 409, 429 or 5xx. */
export const errorResponse = (refusal: Refusal): Response =>
  Response.json(errorBody(refusal), {
    status: refusal.status,
    headers: refusal.retry ? { "x-should-retry": "true", "retry-after": "1" } : { "x-should-retry": "false" },
  })
