/** A stream of server-sent events. Its response waits for the first of them, so that an early failure has its status. */
import * as Effect from "effect/Effect"
import { errorBody, errorResponse, Refusal } from "./refusal.ts"

/** Well within the minute after which proxies commonly drop a silent connection. */
const KEEP_ALIVE = "15 seconds"

const HEADERS = { "content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no" }

/** `play` runs until `work` ends or the client leaves. What a slow client has not read is within the episodes' own limits. */
export function eventStream(work: (send: (event: object) => void) => Effect.Effect<void, Refusal>) {
  const [response, left] = [Promise.withResolvers<Response>(), Promise.withResolvers<void>()]
  const encoder = new TextEncoder()
  let open: ReadableStreamDefaultController<Uint8Array> | undefined
  let started = false
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      open = controller
    },
    cancel() {
      open = undefined
      left.resolve()
    },
  })

  function write(line: string): void {
    if (!started) response.resolve(new Response(body, { headers: HEADERS }))
    started = true
    open?.enqueue(encoder.encode(`${line}\n\n`))
  }
  const send = (event: object) => write(`data: ${JSON.stringify(event)}`)
  const keepAlive = Effect.sync(() => write(": working")).pipe(Effect.delay(KEEP_ALIVE), Effect.forever)
  const fail = (refusal: Refusal) => (started ? send(errorBody(refusal)) : response.resolve(errorResponse(refusal)))
  const ended = Effect.match(work(send), { onSuccess: () => write("data: [DONE]"), onFailure: fail })
  const play = Effect.raceAllFirst([ended, keepAlive, Effect.promise(() => left.promise)]).pipe(
    // Clients take a stream that just ends for a whole answer.
    Effect.onInterrupt(() => Effect.sync(() => fail(new Refusal({ status: 503, message: "The server is stopping." })))),
    Effect.ensuring(Effect.sync(() => open?.close())),
  )
  return { response: response.promise, play }
}
