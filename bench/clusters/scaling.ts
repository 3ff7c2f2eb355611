/** Episodes a second on one Ray node, then two, then three. Each has room for four environments. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type ChatEngine, Engine } from "../../core/episode/engine.ts"
import { textOf } from "../../core/episode/messages.ts"
import { Progress } from "../../core/progress.ts"
import { Machine } from "../../core/rollout/machine.ts"
import { requestsFor } from "../../core/rollout/request.ts"
import { rollout } from "../../core/rollout/rollout.ts"
import { Settings } from "../../core/run/settings.ts"
import { linuxMachine } from "../../providers/host/machine.ts"
import { poolOn } from "../../runtimes/jobs.ts"
import { openSandboxes } from "../../runtimes/sandboxes.ts"
import { startNode } from "../../test/support/clusters/ray.ts"
import type { Cells } from "../report.ts"
import { waitingTask } from "./waiting-task.ts"

export const SCALING_TITLES = ["Ray nodes", "Episodes/s", "Against one node", "Share of what its places allow"]

const [EPISODES, CALLS, PER_NODE] = [180, 4, 4]

const engine: ChatEngine = {
  kind: "chat",
  complete: ({ messages }) =>
    Effect.sync(() => {
      const made = messages.filter(({ role, content }) => role === "tool" && textOf(content) === "ok").length
      const call = { id: `call_${made}`, type: "function", function: { name: "wait", arguments: "{}" } } as const
      const said = made < CALLS ? { content: "", tool_calls: [call] } : { content: "done" }
      return { reply: { role: "assistant", ...said }, cutShort: false, promptTokens: 1, tokens: 1 }
    }),
}

/** With nothing tuned. The time includes starting our program on all nodes but the first. */
const secondsForAll = Effect.gen(function* () {
  const settings = Settings.parse({ sandbox: "ray", samples: EPISODES })
  const pool = yield* poolOn(yield* openSandboxes(settings), undefined)
  const services = pool.pipe(
    Context.add(Engine, engine),
    Context.add(Machine, linuxMachine() ?? Machine.defaultValue()),
  )
  const requests = Stream.fromIterable(requestsFor([yield* waitingTask], { ...settings, step: 0 }))
  const began = performance.now()
  const episodes = yield* Stream.runCollect(Stream.provideContext(rollout(requests, settings), services))
  const whole = episodes.filter(({ reward, retried }) => reward === 1 && retried.length === 0).length
  return whole === EPISODES
    ? (performance.now() - began) / 1000
    : yield* Effect.die(`Only ${whole} episodes were whole.`)
}).pipe(
  Effect.scoped,
  Effect.provideService(Progress, () => {}),
)

/** The nodes stay up for as long as the scope lasts. */
export const measureScaling = Effect.gen(function* () {
  const rows: Array<Cells> = []
  let onOne: number | undefined
  for (const nodes of [1, 2, 3]) {
    yield* Effect.acquireRelease(
      Effect.promise(() => startNode(nodes)),
      (node) => Effect.promise(node.stop),
    )
    const rate = EPISODES / (yield* secondsForAll)
    onOne ??= rate
    rows.push([
      nodes,
      rate.toFixed(2),
      (rate / onOne).toFixed(2),
      `${Math.round((100 * rate * CALLS) / (nodes * PER_NODE))}%`,
    ])
  }
  return rows
})
