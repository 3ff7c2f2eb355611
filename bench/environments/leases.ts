/** What leases cost on one provider, with the reference filesystem server in each environment. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { callTool } from "../../core/environment/lease.ts"
import { Pool, type PoolOptions } from "../../core/environment/pool.ts"
import { makeTasks } from "../../core/task/task.ts"
import { median } from "../measuring.ts"
import { CALL, timeBare } from "./bare.ts"

const PAIRS = 15
const SUSTAINED = { seconds: 10, atOnce: 4 }
const ALIVE = 200
/** Lets the last one's clean-up end before the next is timed. */
const SETTLE = "200 millis"

/** `bare` goes before `server` to start it without Tiltyard. */
export const measureLeases = Effect.fnUntraced(function* (bare: ReadonlyArray<string>, server: ReadonlyArray<string>) {
  const [command, ...args] = server
  const open = Effect.fnUntraced(function* (budget: number, options: PoolOptions, more: object = {}) {
    const file = {
      instruction: "-",
      mcpServers: { files: { command, args } },
      evaluators: [() => true],
      limits: { startSeconds: 300 },
      ...more,
    }
    const [task] = (yield* makeTasks(file, { folder: "/" })).tasks
    if (!task) return yield* Effect.die("no task")
    const pool = yield* Effect.provideContext(Pool, yield* Layer.build(Pool.layer(budget, options)))
    const firstReply = Effect.gen(function* () {
      const began = performance.now()
      const lease = yield* pool.lease(task)
      const reply = Effect.flatMap(callTool(lease, CALL.name, CALL.arguments), ({ text }) =>
        text.includes("Allowed directories") ? Effect.void : Effect.die(text),
      )
      yield* reply
      return { millis: performance.now() - began, reply }
    })
    return {
      firstReply,
      timed: Effect.scoped(Effect.map(firstReply, ({ millis }) => millis)),
      warmUp: pool.warmUp(task),
    }
  })

  const times = yield* Effect.gen(function* () {
    const [cold, warm] = [yield* open(1, {}), yield* open(1, { warm: 1 })]
    const inTurn = [Effect.promise(() => timeBare([...bare, ...server])), cold.timed, warm.timed]
    const round = Effect.forEach(inTurn, (one) =>
      Effect.andThen(Effect.andThen(warm.warmUp, Effect.sleep(SETTLE)), one),
    )
    // The first round fills the caches of both sides.
    return (yield* Effect.replicateEffect(round, PAIRS + 1)).slice(1)
  }).pipe(Effect.scoped)
  const [bareMs = 0, coldMs = 0, warmMs = 0] = [0, 1, 2].map((at) =>
    median(times.map((round) => round[at] ?? Number.NaN)),
  )

  const sustain = Effect.fnUntraced(function* (hooks: { readonly reset?: object }) {
    const { timed, warmUp } = yield* open(
      SUSTAINED.atOnce,
      { warm: SUSTAINED.atOnce },
      { files: { note: "text" }, hooks },
    )
    // Spares that are used once would be leases for free.
    if (hooks.reset) yield* warmUp
    const began = performance.now()
    let leases = 0
    const client = Effect.repeat(timed, {
      while: () => ++leases > 0 && performance.now() - began < SUSTAINED.seconds * 1000,
    })
    yield* Effect.replicateEffect(client, SUSTAINED.atOnce, { concurrency: "unbounded" })
    return leases / ((performance.now() - began) / 1000)
  }, Effect.scoped)
  const freshPerSecond = yield* sustain({})
  const resetPerSecond = yield* sustain({ reset: { tool: CALL.name } })

  const alive = yield* Effect.gen(function* () {
    const { firstReply } = yield* open(ALIVE, {})
    const held = yield* Effect.replicateEffect(firstReply, ALIVE, { concurrency: 4 })
    return (yield* Effect.forEach(held, ({ reply }) => reply, { concurrency: "unbounded" })).length
  }).pipe(Effect.scoped)
  return { bareMs, coldMs, warmMs, freshPerSecond, resetPerSecond, alive }
})
