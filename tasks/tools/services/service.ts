/** A client of an outside service. One that is dead, throttles for too long or makes no sense is a fault, never a result. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as z from "zod"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { Count } from "../../../core/task/fields.ts"
import type { Commons } from "../../../core/tools/commons.ts"
import { withoutKeys } from "../../../providers/engines/api.ts"
import { exchange, NoReply, type Reply } from "./exchange.ts"
import { type Limits, type Line, makeLine, retryAfterMillis, Setback } from "./line.ts"

const REPLY_BYTES = 16 * 2 ** 20

export const Url = z.url({ protocol: /^https?$/, error: "must be an http or https URL." })

export const Key = z
  .string()
  .trim()
  .regex(/^[ -~]+$/, "must be a key, in plain ASCII on one line.")

/** An option whose default is a variable's value, and is checked like any other. */
export const orVariable = <Type extends z.ZodType>(type: Type, name: string, otherwise?: string) =>
  // Without the last step, zod would drop the variable's value where the type is optional.
  z.preprocess((given) => given ?? (process.env[name] || otherwise), type).transform((value) => value)

export const serviceFields = (concurrency: number) => ({
  concurrency: Count.default(concurrency),
  callsPerSecond: z.number().min(0.001).optional(),
  retrySeconds: z.number().min(0).max(86_400).default(90),
})

export interface ServiceOptions extends Limits {
  readonly url: string
  readonly apiKey?: string | undefined
  readonly retrySeconds: number
}

export interface Answer extends Pick<Reply, "status" | "header" | "isCut"> {
  /** Without secrets. */
  readonly text: string
  /** Undefined if it is not JSON. */
  readonly json: unknown
}

export interface Question<A> {
  /** Follows the path of the service's URL. */
  readonly route?: string
  readonly headers?: Readonly<Record<string, string>>
  /** With none, the request is a GET. */
  readonly body?: unknown
  /** For each try. */
  readonly seconds: number
  /** Whether it is sent again only when it cannot have been acted on. */
  readonly once?: boolean
  /** What the answer means to this service. With `undefined`, its status decides between a retry and a fault. */
  read(answer: Answer): A | Setback | Fault | undefined
}

/** Tools that name the same service with the same limits stand in one line. */
export const lineFor = (commons: Commons["Service"], service: string, { concurrency, callsPerSecond }: Limits) =>
  Effect.map(
    commons.shared(
      "service lines",
      Effect.sync(() => new Map<string, Line>()),
    ),
    (lines) => {
      const key = `${service} ${concurrency} ${callsPerSecond}`
      const line = lines.get(key) ?? makeLine({ concurrency, callsPerSecond })
      lines.set(key, line)
      return line
    },
  )

/** `HTTPS_PROXY` is followed. What speaks plain HTTP is taken to be near. */
const openAgent = Effect.acquireRelease(
  Effect.tryPromise({
    // By this path, Bun does not put its own module in undici's place.
    try: async () => new (await import("undici/index.js")).EnvHttpProxyAgent({ httpProxy: "", allowH2: false }),
    catch: () => environmentFault("HTTPS_PROXY is not the URL of a proxy."),
  }),
  (agent) => Effect.promise(() => agent.destroy()),
)

export function jsonOrNothing(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}

/** Half of a surrogate pair makes a Python server fail, which the agent must not be able to bring about. */
const wellFormed = (_: string, value: unknown) => (typeof value === "string" ? value.toWellFormed() : value)

function credentialsOf({ username, password }: URL) {
  const plain = (part: string) => new URLSearchParams(`=${part.replace(/[+&]/g, encodeURIComponent)}`).get("") ?? ""
  const encoded = Buffer.from(`${plain(username)}:${plain(password)}`).toString("base64")
  if (!username && !password) return { headers: {}, secrets: [] }
  return { headers: { authorization: `Basic ${encoded}` }, secrets: [encoded, password, plain(password)] }
}

/** The result of `ask` must be waited for off the clock: how long a service takes is not the agent's doing. */
export const openService = Effect.fnUntraced(function* (
  title: string,
  options: ServiceOptions,
  commons: Commons["Service"],
) {
  const url = new URL(options.url)
  const name = `${title} at ${withoutKeys(options.url)}`
  const line = yield* lineFor(commons, url.origin, options)
  const credentials = credentialsOf(url)
  const secrets = [options.apiKey ?? "", url.search.slice(1), ...credentials.secrets].filter(
    (secret) => secret.length >= 6,
  )
  const redact = (text: string) => secrets.reduce((rest, secret) => rest.replaceAll(secret, "[secret]"), text)

  const attempt = Effect.fnUntraced(function* <A>({ route, headers, body, seconds, once = false, read }: Question<A>) {
    const request = {
      origin: url.origin,
      path: (route ? `${url.pathname.replace(/\/$/, "")}/${route}` : url.pathname) + url.search,
      method: body === undefined ? "GET" : "POST",
      headers: { "content-type": "application/json", accept: "application/json", ...credentials.headers, ...headers },
      body: body === undefined ? null : JSON.stringify(body, wellFormed),
      // On a connection that was kept, a close by the server cannot be told from a crash.
      ...(once && { reset: true }),
    }
    const failed = (message: string, isSafe: boolean) =>
      isSafe
        ? new Setback({ message })
        : environmentFault(`${name} ${message}. The code may have run, so it was not sent again.`)
    const reply = yield* exchange(yield* commons.shared("service agent", openAgent), request, REPLY_BYTES).pipe(
      Effect.timeoutOrElse({
        duration: seconds * 1000,
        orElse: () => new NoReply({ message: `no answer in ${seconds} s`, unsent: false }),
      }),
      Effect.mapError(({ message, unsent }) => failed(`cannot be reached: ${redact(message)}`, unsent || !once)),
    )
    const { status, isCut } = reply
    const text = redact(reply.bytes.toString())
    const header = (field: string) => reply.header(field) && redact(reply.header(field) ?? "")
    const meaning = read({ status, header, isCut, text, json: jsonOrNothing(text) })
    if (meaning instanceof Setback) return yield* meaning
    if (meaning instanceof Error) return yield* environmentFault(`${name} ${meaning.message}`)
    if (meaning !== undefined) return meaning

    const message = `${status === 200 ? "gave an unexpected reply" : `answered ${status}`}: ${text.slice(0, 300)}`
    const afterMillis = retryAfterMillis(reply.header("retry-after"), yield* Clock.currentTimeMillis)
    if (status === 429) return yield* new Setback({ message, afterMillis, throttled: true })
    if (status < 500 && status !== 408) return yield* environmentFault(`${name} ${message}`)
    return yield* once ? failed(message, false) : new Setback({ message, afterMillis, throttled: afterMillis > 0 })
  })

  return <A>(question: Question<A>): Effect.Effect<A, Fault> =>
    line.persist(name, options.retrySeconds, attempt(question))
})

export type Ask = Effect.Success<ReturnType<typeof openService>>
