/** Serves a run's figures for Prometheus. They come from the same events as the progress line. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import { Hono } from "hono"
import type { Guarded } from "../core/http/guard.ts"
import { notify, Progress, type ProgressEvent } from "../core/progress.ts"
import { listen } from "./listen.ts"

/** A name that ends in `_total` is a counter's. */
const HELP = {
  episodes_total: "Episodes that have ended, by how",
  sampled_tokens_total: "Tokens that the engine has sampled",
  place_episodes: "Episodes in each place now",
  place_seconds_total: "Seconds that episodes have spent in each place",
  engine_busy_seconds_total: "Seconds in which the engine had a request",
  engine_requests: "Requests that the engine says are running, and waiting",
  full_seconds_total: "Seconds in which each resource was full",
  limit: "The most episodes in each stage, and with an environment",
  environments: "Environments that are up, spare ones included",
  step: "The last step that has ended",
  step_reward: "That step's mean reward",
  step_staleness: "The staleness of that step's oldest token",
  step_seconds: "That step's time in all, in its rollout and in its update",
  step_limited_by: "1 for the resource that limited that step",
  held_out_reward: "The last mean reward on the held-out rows",
}

type Labels = Readonly<Record<string, string>>

/** Gives the listener to use in place of the present one. */
export const serveMetrics = Effect.fnUntraced(function* (host: string, port: number) {
  const registry = Context.make(Metric.MetricRegistry, new Map())
  let limitedBy: string | undefined

  function set(name: keyof typeof HELP, value: number, attributes?: Labels): void {
    Metric.gauge(name, { description: HELP[name], attributes }).updateUnsafe(value, registry)
  }
  const counter = (name: keyof typeof HELP, attributes?: Labels) =>
    Metric.counter(name, { description: HELP[name], attributes, incremental: true })
  function raise(name: keyof typeof HELP, total: number, attributes?: Labels): void {
    const metric = counter(name, attributes)
    metric.updateUnsafe(total - metric.valueUnsafe(registry).count, registry)
  }

  function take(event: ProgressEvent): void {
    if (event.type === "episode") counter("episodes_total", { stop: event.stop }).updateUnsafe(1, registry)
    if (event.type === "heldOut") set("held_out_reward", event.mean)
    if (event.type === "load") {
      const { totals, engine } = event
      raise("sampled_tokens_total", totals.tokens)
      raise("engine_busy_seconds_total", totals.places.engine.occupied)
      for (const [place, { seconds }] of Object.entries(totals.places)) raise("place_seconds_total", seconds, { place })
      for (const [resource, seconds] of Object.entries(totals.full)) raise("full_seconds_total", seconds, { resource })
      for (const [place, count] of Object.entries(event.episodes)) set("place_episodes", count, { place })
      for (const [on, limit] of Object.entries(event.limits)) set("limit", limit, { on })
      for (const state of ["running", "waiting"] as const)
        set("engine_requests", engine?.[state] ?? Number.NaN, { state })
      set("environments", event.environments)
    }
    if (event.type === "step") {
      set("step", event.step)
      set("step_reward", event.reward ?? Number.NaN)
      set("step_staleness", event.staleness)
      const times = { all: event.seconds, rollout: event.rolloutSeconds, update: event.updateSeconds }
      for (const [part, seconds] of Object.entries(times)) set("step_seconds", seconds, { part })
      if (limitedBy) set("step_limited_by", 0, { resource: limitedBy })
      limitedBy = event.limitedBy
      set("step_limited_by", 1, { resource: limitedBy })
    }
  }

  const app = new Hono<Guarded>().get("/metrics", ({ body }) =>
    body(PrometheusMetrics.formatUnsafe(registry, { prefix: "tiltyard" }), 200, {
      "content-type": "text/plain; version=0.0.4; charset=utf-8",
    }),
  )
  yield* notify(`Metrics are at ${yield* listen(app, host, port)}/metrics`)
  const progress = yield* Progress
  return (event: ProgressEvent): void => {
    take(event)
    progress(event)
  }
})
