/** The gateway's routes: an outside client leases an environment, and reaches its MCP servers. */

import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type { Context } from "hono"
import * as z from "zod"
import { closedObject, suggest } from "../../problems.ts"
import { Seconds } from "../../task/fields.ts"
import type { Task, TaskSet } from "../../task/task.ts"
import { jsonApp, readBody, refuse } from "../json-app.ts"
import { findTask, listTasks } from "../tasks.ts"
import { makeSessions, type Target } from "./sessions.ts"
import { makeTenancies, type Tenancy } from "./tenancies.ts"

const NewLease = closedObject({ task: z.string().optional(), seconds: Seconds.optional() })
const Renewal = closedObject({ seconds: Seconds.optional() })

function show({ id, lease, bridges, expiresAt }: Tenancy, base: string) {
  const url = `${base}/leases/${id}`
  const servers = [...bridges.keys()].map((name) => {
    const at = `${url}/${encodeURIComponent(name)}`
    return [name, { url: `${at}/mcp`, sse: `${at}/sse` }]
  })
  const expires = new Date(expiresAt()).toISOString()
  return {
    id,
    url,
    task: lease.task.id,
    instruction: lease.spec.instruction,
    expiresAt: expires,
    servers: Object.fromEntries(servers),
  }
}

/** A lease lasts `leaseSeconds`, unless its client asks for another time. */
export const makeGateway = Effect.fnUntraced(function* (taskSet: TaskSet, leaseSeconds: number) {
  const tenancies = yield* makeTenancies
  const run = yield* FiberSet.makeRuntimePromise()
  const sessions = makeSessions()

  const tenancyOf = ({ req }: Context): Tenancy =>
    tenancies.find(req.param("id") ?? "") ?? refuse(404, "There is no such lease. It may have expired.")
  const open = ({ req }: Context, task: Task, seconds = leaseSeconds) =>
    run(tenancies.open(task, seconds), { signal: req.raw.signal })

  /** With no lease in its path, a session has one of its own, for as long as it is in use. */
  async function targetOf(context: Context): Promise<Target> {
    const { id, server = "" } = context.req.param()
    const task = id ? tenancyOf(context).lease.task : findTask(taskSet, context.req.query("task"))
    const names = Object.keys(task.spec().mcpServers)
    const unknown = () => refuse(404, `There is no server "${server}".${suggest(server, names)}`)
    if (!names.includes(server)) unknown()
    const tenancy = id ? tenancyOf(context) : await open(context, task)
    const bridge = tenancy.bridges.get(server) ?? unknown()
    if (id) return { bridge }
    return { bridge, onUse: () => tenancy.renew(), onClose: () => tenancy.renew(0) }
  }
  const placeOf = ({ req }: Context) => `${req.param("id")} ${req.param("server")}`

  const app = jsonApp()
  app.get("/tasks", (context) => context.json(listTasks(taskSet)))
  app.post("/leases", async (context) => {
    const { task, seconds } = await readBody(context, NewLease)
    return context.json(show(await open(context, findTask(taskSet, task), seconds), context.env.base), 201)
  })
  for (const at of ["/leases/:id/:server", "/:server"]) {
    app.all(`${at}/mcp`, (context) => sessions.streamable(context.req.raw, placeOf(context), () => targetOf(context)))
    app.get(`${at}/sse`, async (context) => {
      const messages = new URL(context.env.base + new URL(context.req.url).pathname.replace(/sse\/?$/, "messages/"))
      return sessions.legacy(placeOf(context), messages.pathname, await targetOf(context))
    })
    app.post(`${at}/messages`, (context) => sessions.legacyMessage(context.req.raw, placeOf(context)))
  }
  app.get("/leases/:id", (context) => context.json(show(tenancyOf(context), context.env.base)))
  app.post("/leases/:id/renew", async (context) => {
    const { seconds } = await readBody(context, Renewal)
    tenancyOf(context).renew(seconds)
    return context.json(show(tenancyOf(context), context.env.base))
  })
  app.delete("/leases/:id", async (context) => {
    await run(tenancyOf(context).end)
    return context.body(null, 204)
  })
  return app
})
