/** The rollout service's routes: a trainer submits tasks, and receives scored episodes as they end. */

import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Result from "effect/Result"
import type { Context } from "hono"
import type { Format } from "../../episode/formats/format.ts"
import { notify } from "../../progress.ts"
import { defaultFaultPolicy, watchFaults } from "../../rollout/fault-policy.ts"
import type { TaskSet } from "../../task/task.ts"
import { jsonApp, readBody, refuse, validated } from "../json-app.ts"
import { remember } from "../recent.ts"
import { findTask, listTasks } from "../tasks.ts"
import { type Caller, type Grounds, makeCaller } from "./caller.ts"
import { makeGroups } from "./groups.ts"
import { openApi } from "./openapi.ts"
import { makePresence } from "./presence.ts"
import { Answer, BASE, Name, NewCaller, Poll, Submission } from "./protocol.ts"

const MOST_CALLERS = 4096
const SAMPLE = "Tiltyard counts 1,024 naïve tokens in 東京."

export interface Serving extends Omit<Grounds, "join" | "watch"> {
  readonly taskSet: TaskSet
  /** The model's. Without it, callers cannot sample. */
  readonly format: Format | undefined
  /** Whether the callers are one trainer's workers. Their faults are then judged together, as one may get a broken row. */
  readonly oneTrainer?: boolean
}

interface Present extends Caller {
  readonly presence: Effect.Success<ReturnType<typeof makePresence>>
  readonly leave: Effect.Effect<void>
}

export const makeRolloutService = Effect.fnUntraced(function* (serving: Serving) {
  const { taskSet, settings, engine, format } = serving
  const [fork, run] = [yield* FiberSet.makeRuntime(), yield* FiberSet.makeRuntimePromise()]
  const together = serving.oneTrainer ? watchFaults(defaultFaultPolicy.window) : undefined
  const grounds = { ...serving, join: makeGroups(), watch: () => together ?? watchFaults(defaultFaultPolicy.window) }
  const callers = new Map<string, Present>()
  const stoppedFor = new Map<string, string>()
  const firstStop = yield* Deferred.make<string>()

  const keep = Effect.fnUntraced(function* (id: string, seconds: number, ready: () => void) {
    const [caller, presence] = [yield* makeCaller(grounds), yield* makePresence(seconds)]
    const keeper = yield* Effect.fiber
    yield* Effect.addFinalizer(() => Effect.sync(() => callers.delete(id)))
    callers.set(id, { ...caller, presence, leave: Fiber.interrupt(keeper) })
    ready()
    const why = yield* Effect.raceFirst(caller.stopped, Effect.as(presence.gone, undefined))
    if (why === undefined) {
      if (caller.open() > 0) yield* notify(`A caller is gone, so its ${caller.open()} episodes are cancelled.`)
      return
    }
    remember(stoppedFor, id, why)
    yield* Deferred.succeed(firstStop, why)
    yield* notify(`A caller is stopped: ${why}`)
  }, Effect.scoped)

  function callerOf({ req }: Context): Present {
    const id = req.param("caller") ?? ""
    const why = stoppedFor.get(id)
    if (why) refuse(409, why)
    const caller = callers.get(id) ?? refuse(404, "There is no such caller. It may have been silent for too long.")
    caller.presence.renew()
    return caller
  }

  const app = jsonApp()
  const routes = app.basePath(BASE)
  routes.get("/openapi.json", (context) => context.json(openApi(context.env.base)))
  routes.get("/about", (context) => {
    const sample = format ? { text: SAMPLE, ids: [...format.write({ content: SAMPLE, calls: [] })] } : null
    return context.json({ tasks: taskSet.name, model: settings.model ?? null, engine: engine !== undefined, sample })
  })
  routes.get("/tasks", (context) => context.json(listTasks(taskSet)))
  routes.post("/callers", async (context) => {
    const { seconds = settings.leaseSeconds } = await readBody(context, NewCaller)
    if (callers.size >= MOST_CALLERS) refuse(429, `There may be ${MOST_CALLERS} callers at most.`)
    const id = crypto.randomUUID()
    await new Promise<void>((ready) => fork(keep(id, seconds, ready)))
    return context.json({ id, seconds }, 201)
  })
  routes.delete("/callers/:caller", async (context) => {
    await run(callers.get(context.req.param("caller"))?.leave ?? Effect.void)
    return context.body(null, 204)
  })
  routes.get("/callers/:caller/events", async (context) => {
    const { after, wait } = validated(context.req.query(), Poll)
    const { outbox, presence, stopped } = callerOf(context)
    if (after > outbox.last) refuse(400, `after: there have been only ${outbox.last} events.`)
    const reading = Effect.raceFirst(outbox.read(after, wait), Effect.flatMap(stopped, Effect.fail))
    const events = await run(presence.during(Effect.result(reading)), { signal: context.req.raw.signal })
    if (Result.isFailure(events)) refuse(409, events.failure)
    return context.body(events.success, 200, { "content-type": "application/json" })
  })
  routes.put("/callers/:caller/episodes/:id", async (context) => {
    const [id, submission] = [validated(context.req.param("id"), Name), await readBody(context, Submission)]
    const task = findTask(taskSet, submission.task)
    const handsBack = submission.generation === "caller"
    if (handsBack && !format) refuse(400, "The service needs the model's tokenizer. Start it with --model.")
    callerOf(context).submit(id, task, submission, handsBack ? format : undefined)
    return context.body(null, 204)
  })
  routes.delete("/callers/:caller/episodes/:id", (context) => {
    callerOf(context).cancel(context.req.param("id"))
    return context.body(null, 204)
  })
  routes.put("/callers/:caller/episodes/:id/turns/:turn{[0-9]+}", async (context) => {
    const answer = await readBody(context, Answer)
    callerOf(context).answer(context.req.param("id"), Number(context.req.param("turn")), answer)
    return context.body(null, 204)
  })

  /** `stopped` gives the reason of the first caller that is stopped. */
  return { app, stopped: Deferred.await(firstStop) }
})
