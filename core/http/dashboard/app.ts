/** The dashboard's routes, and its page. It changes nothing, and lets the page load nothing from elsewhere. */
import type { Context } from "hono"
import * as z from "zod"
import { closedObject } from "../../problems.ts"
import { STOPS } from "../../run/stored-lines.ts"
import { jsonApp, refuse, validated } from "../json-app.ts"
import type * as Protocol from "./protocol.ts"

export type StepRange = Pick<Protocol.EpisodeQuery, "fromStep" | "toStep">

/** Where an answer may be `undefined`, that is for an id that the run does not have. */
export interface RunAnswers {
  steps(): Protocol.Steps
  episodes(query: Protocol.EpisodeQuery, abandoned: AbortSignal): Promise<Protocol.EpisodePage>
  episode(id: string): Protocol.EpisodeDetail | undefined
  group(id: string): Protocol.GroupDetail | undefined
  tokens(id: string): Protocol.Tokens | undefined
  timeline(range: StepRange): Protocol.Timeline
  tools(): ReadonlyArray<Protocol.ToolUse>
}

export interface Runs {
  list(): ReadonlyArray<Protocol.RunInfo>
  find(key: string): RunAnswers | undefined
}

export type PageFiles = ReadonlyMap<string, { readonly type: string; readonly body: Uint8Array }>

const HEADERS = {
  "content-security-policy":
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  // The address may hold the token.
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
}

const Amount = z.coerce.number({ error: "must be a number." })
const Natural = Amount.int().nonnegative()
const range = { fromStep: Natural.exactOptional(), toStep: Natural.exactOptional() }

const ById = closedObject({ id: z.string() })
const Range = closedObject(range)
const Query = closedObject({
  ...range,
  task: z.string().exactOptional(),
  minReward: Amount.exactOptional(),
  maxReward: Amount.exactOptional(),
  split: z.enum(["train", "heldOut"]).exactOptional(),
  stop: z.enum(STOPS).exactOptional(),
  fault: z.enum(["environment", "engine", "evaluator", "any", "none"]).exactOptional(),
  tool: z.string().exactOptional(),
  text: z.string().exactOptional(),
  sort: z.enum(["order", "step", "reward", "tokens", "turns", "seconds"]).exactOptional(),
  descending: z.stringbool().exactOptional(),
  offset: Natural.exactOptional(),
  limit: Natural.exactOptional(),
})

/** A field that is left empty asks for nothing. The empty `tool` is that of calls that could not be read. */
const queryOf = ({ req }: Context) =>
  Object.fromEntries(Object.entries(req.query()).filter(([name, value]) => value !== "" || name === "tool"))

export function dashboardApp(runs: Runs, page: PageFiles) {
  const app = jsonApp()
  app.use(async (context, next) => {
    await next()
    for (const [name, value] of Object.entries(HEADERS)) context.res.headers.set(name, value)
  })

  const route = (name: string, answer: (run: RunAnswers, context: Context) => unknown) =>
    app.get(`/api/runs/:key/${name}`, async (context) => {
      const key = context.req.param("key") ?? ""
      const run = runs.find(key) ?? refuse(404, `There is no run "${key}" in the folders that are shown.`)
      return Response.json(await answer(run, context))
    })
  const byId = (name: "episode" | "group" | "tokens", noun: string) =>
    route(name, (run, context) => {
      const { id } = validated(queryOf(context), ById)
      return run[name](id) ?? refuse(404, `There is no ${noun} "${id}" in what has been indexed of this run.`)
    })

  app.get("/api/runs", () => Response.json(runs.list()))
  route("steps", (run) => run.steps())
  route("episodes", (run, context) => run.episodes(validated(queryOf(context), Query), context.req.raw.signal))
  byId("episode", "episode")
  byId("group", "group")
  byId("tokens", "episode")
  route("timeline", (run, context) => run.timeline(validated(queryOf(context), Range)))
  route("tools", (run) => run.tools())
  app.get("*", (context) => {
    const file = page.get(context.req.path.slice(1) || "index.html")
    if (!file) return context.notFound()
    return new Response(new Uint8Array(file.body), { headers: { "content-type": file.type } })
  })
  return app
}
