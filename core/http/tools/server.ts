/** The tool server's routes, which are VerlTool's. */
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Result from "effect/Result"
import { Hono } from "hono"
import { bodyLimit } from "hono/body-limit"
import { describe } from "../../errors.ts"
import { notify } from "../../progress.ts"
import { type Guarded, hasLength } from "../guard.ts"
import { type Answer, type DispatchSettings, makeDispatch, type ServedTool } from "./dispatch.ts"
import { readItems } from "./protocol.ts"
import { makeRetries } from "./retries.ts"
import type { Roll } from "./trajectories.ts"

export interface ToolServerSettings extends DispatchSettings {
  /** With this many actions under way or waiting, a request for more is refused. */
  readonly mostQueued: number
  readonly joinsRetries: boolean
}

/** A batch may hold many images. */
const MOST_BYTES = 2 ** 28
const MOST_BYTES_HELD = 2 ** 30
const REPEAT_MILLIS = 30_000
const MOST_TOLD = 20

/** A `notify` for what a whole batch may say at once: in each period it gives only so many messages, and each once. */
const makeTeller = Effect.gen(function* () {
  const told = new Set<string>()
  yield* Effect.sync(() => told.clear()).pipe(Effect.delay(REPEAT_MILLIS), Effect.forever, Effect.forkScoped)
  return (message: string) =>
    Effect.suspend(() => {
      if (told.size >= MOST_TOLD || told.has(message)) return Effect.void
      told.add(message)
      return notify(message)
    })
})

export const makeToolServer = Effect.fnUntraced(function* (
  tools: ReadonlyArray<ServedTool>,
  settings: ToolServerSettings,
  roll?: Roll,
) {
  const started = performance.now()
  const uptime = () => (performance.now() - started) / 1000
  const now = { requests: 0, actions: 0, bytes: 0 }
  const total = { actions: 0, faults: 0, refused: 0 }

  const tell = yield* makeTeller
  const onFault = (message: string) =>
    Effect.suspend(() => {
      total.faults++
      return tell(message)
    })

  const { dispatch, trajectories } = yield* makeDispatch(tools, settings, onFault, roll)
  const retries = yield* makeRetries<Array<Answer>>()
  const run = yield* FiberSet.makeRuntimePromise()
  const names = [...tools.map(({ name }) => name), "finish"]

  const app = new Hono<Guarded>({ strict: false })
  app.notFound((context) => context.json({ detail: "Not Found" }, 404))
  app.onError((error, context) => context.json({ detail: `Processing failed: ${describe(error)}` }, 500))
  const tooLarge = `A request may have ${MOST_BYTES} bytes at most.`
  const bounded = bodyLimit({ maxSize: MOST_BYTES, onError: (context) => context.json({ detail: tooLarge }, 413) })
  app.use((context, next) =>
    hasLength(context.req.raw) && Number(context.req.header("content-length")) <= MOST_BYTES
      ? next()
      : bounded(context, next),
  )

  app.post("/get_observation", async (context) => {
    const began = performance.now()
    const body = await context.req.text()
    const read = readItems(body)
    if (Result.isFailure(read)) return context.json({ detail: read.failure }, 422)
    const items = read.success
    // Finishing makes room, and a retry takes none.
    const isFull = now.actions + items.length > settings.mostQueued || now.bytes + body.length > MOST_BYTES_HELD
    if (isFull && !items.every(({ finishes }) => finishes) && !retries.awaits(body)) {
      total.refused++
      const detail = `Overloaded: ${now.actions} actions run or wait, and --max_queued is ${settings.mostQueued}. None of this request has run.`
      await run(tell("Requests are being refused: too many actions wait."))
      return context.json({ detail }, 503, { "retry-after": "1" })
    }

    const count = (sign: 1 | -1) =>
      Effect.sync(() => {
        now.requests += sign
        now.actions += sign * items.length
        now.bytes += sign * body.length
        if (sign < 0) total.actions += items.length
      })
    const work = Effect.acquireUseRelease(
      count(1),
      () => dispatch(items),
      () => count(-1),
    )
    const answers = await run(settings.joinsRetries ? retries.once(body, work) : work, {
      signal: context.req.raw.signal,
    })
    const millis = performance.now() - began
    const queued = answers.reduce((most, { queuedMillis }) => Math.max(most, queuedMillis), 0)
    const reply = {
      observations: answers.map(({ observation }) => observation),
      dones: answers.map(({ done }) => done),
      valids: answers.map(({ valid }) => valid),
      processing_time_ms: Math.max(0, millis - queued),
      queue_time_ms: queued,
    }
    return context.json(reply, 200, { "x-process-time": String(millis / 1000) })
  })

  app.get("/health", (context) =>
    context.json({
      status: "healthy",
      concurrent_requests: now.requests,
      thread_pool_size: settings.mostAtOnce,
      active_tasks: now.actions,
      max_concurrent: settings.mostAtOnce,
      tools: names,
      uptime_seconds: uptime(),
    }),
  )

  const metrics = () => ({
    active_requests: now.requests,
    cached_responses: retries.count(),
    tools_initialized: names.length,
    uptime_seconds: uptime(),
    config: { max_concurrent: settings.mostAtOnce, timeout: settings.seconds, hashing_enabled: settings.joinsRetries },
    active_actions: now.actions,
    answered_actions: total.actions,
    failed_actions: total.faults,
    refused_requests: total.refused,
    open_trajectories: trajectories().open,
    lost_trajectories: trajectories().gone,
  })
  app.get("/metrics", (context) => context.json(metrics()))
  return { app, metrics }
})
