/** What a call and a live environment cost the Tiltyard process in a cluster, beside bubblewrap on this machine. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { callTool, type Lease } from "../../core/environment/lease.ts"
import { Pool } from "../../core/environment/pool.ts"
import { Settings } from "../../core/run/settings.ts"
import { poolOn } from "../../runtimes/jobs.ts"
import { openSandboxes } from "../../runtimes/sandboxes.ts"
import { cpuMillis, median } from "../measuring.ts"
import { waitingTask } from "./waiting-task.ts"

const [PAIRS, BUSY_CALLS, IDLE_SECONDS] = [1000, 10_000, 10]

export const CALL_TITLES = ["Provider", "A call", "In bubblewrap", "Added", "Ratio"]
export const COST_TITLES = [
  "Provider",
  "Alive",
  "Starts/s",
  "CPU a start",
  "Memory each",
  "CPU each, idle",
  "Calls/s",
  "CPU a call",
]

/** In milliseconds, of the clock and of this process's CPU. */
const cost = Effect.fnUntraced(function* <A, E, R>(work: Effect.Effect<A, E, R>) {
  const [began, before] = [performance.now(), cpuMillis()]
  const result = yield* work
  return { result, millis: performance.now() - began, cpu: cpuMillis() - before }
})

const call = (lease: Lease) =>
  Effect.flatMap(callTool(lease, "now", {}), ({ text }) => (text === "ok" ? Effect.void : Effect.die(text)))

export const measureCosts = Effect.fnUntraced(function* (kind: string, alive: number, image?: string) {
  const task = yield* waitingTask
  const leaseOn = Effect.fnUntraced(function* (settings: object) {
    const small = { ray: { cpus: 0.005, memory: "1M" }, kubernetes: { requests: { cpu: "1m", memory: "1Mi" } } }
    const services = yield* poolOn(yield* openSandboxes(Settings.parse({ ...settings, ...small })), alive + 1)
    return Context.get(services, Pool).lease(task)
  })
  const [local, remote] = [yield* leaseOn({ sandbox: "bubblewrap" }), yield* leaseOn({ sandbox: kind, image })]

  const pair = [yield* local, yield* remote]
  const rounds = yield* Effect.replicateEffect(
    Effect.forEach(pair, (lease) => cost(call(lease))),
    PAIRS,
  )
  const [here = 0, there = 0] = [0, 1].map((at) => median(rounds.map((round) => round[at]?.millis ?? Number.NaN)))
  const times = [there, here, there - here].map((time) => `${time.toFixed(2)} ms`)

  const before = process.memoryUsage.rss()
  const started = yield* cost(Effect.replicateEffect(remote, alive, { concurrency: 8 }))
  const megabytes = (process.memoryUsage.rss() - before) / 2 ** 20
  const idle = yield* cost(Effect.sleep(IDLE_SECONDS * 1000))
  const each = Math.ceil(BUSY_CALLS / alive)
  const busy = yield* cost(
    Effect.forEach(started.result, (lease) => Effect.replicateEffect(call(lease), each), { concurrency: "unbounded" }),
  )
  const costs = [
    kind,
    alive,
    ((1000 * alive) / started.millis).toFixed(1),
    `${(started.cpu / alive).toFixed(1)} ms`,
    `${(megabytes / alive).toFixed(2)} MB`,
    `${(idle.cpu / IDLE_SECONDS / alive).toFixed(3)} ms/s`,
    Math.round((1000 * each * alive) / busy.millis),
    `${(busy.cpu / each / alive).toFixed(2)} ms`,
  ]
  return { call: [kind, ...times, (there / here).toFixed(1)], costs }
})
