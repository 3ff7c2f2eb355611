/** What our JSON routes share: bounded bodies, checked against a schema, and refusals as `{ error }`. */
import { type Context, Hono } from "hono"
import { bodyLimit } from "hono/body-limit"
import { HTTPException } from "hono/http-exception"
import type * as z from "zod"
import { describe, Fault } from "../errors.ts"
import { parseOptions, problemsOf } from "../problems.ts"
import type { Guarded } from "./guard.ts"

export const MOST_BYTES = 16 * 2 ** 20

export function refuse(status: 400 | 404 | 409 | 413 | 429, message: string): never {
  throw new HTTPException(status, { message })
}

export function validated<A>(value: unknown, schema: z.ZodType<A>): A {
  const parsed = schema.safeParse(value, parseOptions)
  if (parsed.success) return parsed.data
  const problems = problemsOf(parsed.error.issues).slice(0, 10)
  return refuse(400, problems.map(({ message }) => message).join(" "))
}

export async function readBody<A>({ req }: Context, schema: z.ZodType<A>): Promise<A> {
  const isEmpty = (await req.text()).trim() === ""
  return validated(isEmpty ? {} : await req.json().catch(() => refuse(400, "The body is not JSON.")), schema)
}

export function jsonApp(): Hono<Guarded> {
  const app = new Hono<Guarded>({ strict: false })
  app.use(
    bodyLimit({ maxSize: MOST_BYTES, onError: () => refuse(413, `A request may have ${MOST_BYTES} bytes at most.`) }),
  )
  app.notFound((context) =>
    context.json({ error: `There is no route ${context.req.method} ${context.req.path}.` }, 404),
  )
  app.onError((error, context) => {
    if (error instanceof Fault) return context.json({ error: error.message }, 503, { "retry-after": "1" })
    return context.json({ error: describe(error) }, error instanceof HTTPException ? error.status : 500)
  })
  return app
}
