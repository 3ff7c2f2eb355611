/** Takes each item of a request to its tool. Whatever goes wrong with one is that item's answer. */

import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Semaphore from "effect/Semaphore"
import type { Lease } from "../../environment/lease.ts"
import { Pool } from "../../environment/pool.ts"
import { withinTime } from "../../environment/stopwatch.ts"
import { describe, environmentFault } from "../../errors.ts"
import { mapText } from "../../task/secrets.ts"
import type { Task } from "../../task/task.ts"
import { type Reader, readerOf, type Step, toolFailed, unread } from "../../tools/actions.ts"
import { FINISHED, type Item } from "./protocol.ts"
import { makeTrajectories, type Roll, type TrajectoryLimits } from "./trajectories.ts"

export interface ServedTool extends Reader {
  /** It names this tool and no other. */
  readonly task: Task
  readonly stateless: boolean
}

export interface DispatchSettings extends TrajectoryLimits {
  readonly doneIfInvalid: boolean
  /** How many of one request's items a tool takes at once. */
  readonly workersPerTool: number
  /** How many actions run at once. */
  readonly mostAtOnce: number
  /** The longest that one may run. */
  readonly seconds: number
}

export interface Answer extends Step {
  /** How long it waited for its trajectory, an environment or a free place. */
  readonly queuedMillis: number
}

export const makeDispatch = Effect.fnUntraced(function* (
  tools: ReadonlyArray<ServedTool>,
  settings: DispatchSettings,
  onFault: (message: string) => Effect.Effect<void>,
  roll?: Roll,
) {
  const pool = yield* Pool
  const clock = yield* Clock.Clock
  const trajectories = yield* makeTrajectories(settings, roll)
  const places = yield* Semaphore.make(settings.mostAtOnce)
  const redact = (text: string) => tools.reduce((rest, { task }) => task.redact(rest), text)

  const answer = Effect.fnUntraced(function* (
    item: Item,
    workers: Map<ServedTool, Semaphore.Semaphore>,
    since: number,
  ) {
    let queuedMillis = 0
    let tool: ServedTool | undefined

    const act = Effect.fnUntraced(function* ({ actors: [actor] }: Lease) {
      queuedMillis = clock.currentTimeMillisUnsafe() - since
      return yield* actor?.act(item.action, item.extra) ?? environmentFault("This tool takes no actions in text.")
    })
    const inTime = <E>(work: Effect.Effect<Step, E>) =>
      Effect.flatMap(withinTime(settings.seconds, work), ({ result }) =>
        Option.isSome(result)
          ? Effect.succeed(result.value)
          : environmentFault(`The action ran for longer than --request_timeout, ${settings.seconds} s.`),
      )
    const dispatched = Effect.gen(function* () {
      if (item.finishes) return FINISHED
      tool = yield* readerOf(tools, item.action)
      if (!tool) return unread(tools, settings.doneIfInvalid)
      const own = workers.get(tool) ?? Semaphore.makeUnsafe(settings.workersPerTool)
      workers.set(tool, own)
      return yield* own.withPermit(
        tool.stateless
          ? places.withPermit(inTime(Effect.scoped(Effect.flatMap(pool.lease(tool.task), act))))
          : trajectories.use(item.id, tool.task, (lease, cutShort) =>
              places.withPermit(inTime(Effect.onInterrupt(act(lease), () => cutShort))),
            ),
      )
    })
    const step = yield* Effect.catchCause(dispatched, (cause) => {
      const message = redact(describe(Cause.squash(cause)))
      return Effect.as(
        onFault(`${tool?.name ?? "Reading an action"}: ${message}`),
        toolFailed(message, tool?.name ?? null),
      )
    })
    if (item.finishes || item.isLast) yield* trajectories.finish(item.id)
    return { ...step, observation: mapText(step.observation, redact) as Step["observation"], queuedMillis }
  })

  /** The items of one trajectory go one after another. */
  const dispatch = Effect.fnUntraced(function* (items: ReadonlyArray<Item>) {
    const [workers, since] = [new Map<ServedTool, Semaphore.Semaphore>(), clock.currentTimeMillisUnsafe()]
    const answers = new Array<Answer>(items.length)
    const inOrder = Effect.fnUntraced(function* (own: ReadonlyArray<readonly [number, Item]>) {
      for (const [at, item] of own) answers[at] = yield* answer(item, workers, since)
    })
    const byTrajectory = Map.groupBy(items.entries(), ([, { id }]) => id)
    yield* Effect.forEach(byTrajectory.values(), inOrder, { concurrency: "unbounded", discard: true })
    return answers
  })
  return { dispatch, trajectories: trajectories.count }
})
