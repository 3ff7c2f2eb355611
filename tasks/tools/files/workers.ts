/**
 * Keeps a worker up for a tool's file. An episode stays with the one that has its state, and that one's loss is its
 * fault. A worker with a stuck call takes no new episodes, and ends with the last of those it has.
 */
import { basename } from "node:path"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Semaphore from "effect/Semaphore"
import { offTheClock } from "../../../core/environment/stopwatch.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import type { OnHost } from "../../../core/tools/commons.ts"
import type { Attempt } from "./fronts.ts"
import type { Args } from "./tool-file.ts"
import { type Launch, startWorker, type Worker } from "./worker.ts"

interface Staffed extends Worker {
  /** The ids that it may have state for. */
  readonly ids: Set<string>
  episodes: number
  retired: boolean
}

const MOST_WORKERS = 4

export const keepWorkers = Effect.fnUntraced(function* (onHost: OnHost, launch: Launch) {
  const scope = yield* Effect.scope
  const services = yield* Effect.context()
  const name = basename(launch.file)
  const alive = new Set<Staffed>()
  let latest: { readonly ready: Deferred.Deferred<Staffed, Fault>; isSpent(): boolean } | undefined

  const live = Effect.fnUntraced(function* (next: NonNullable<typeof latest>) {
    const started = yield* startWorker(onHost, launch, (line) => notify(`${name}: ${line}`))
    const worker: Staffed = { ...started, ids: new Set(), episodes: 0, retired: false }
    const [oldest] = alive
    if (alive.size >= MOST_WORKERS) yield* oldest?.lose("was ended, as too many had stuck calls.") ?? Effect.void
    alive.add(worker)
    yield* Effect.addFinalizer(() =>
      Effect.tap(
        worker.lose("has ended."),
        Effect.sync(() => alive.delete(worker)),
      ),
    )
    next.isSpent = () => worker.retired || worker.isLost()
    yield* Deferred.succeed(next.ready, worker)
    const drained = Effect.gen(function* () {
      while (!worker.isStuck()) yield* Effect.sleep("250 millis")
      worker.retired = true
      yield* notify(`${name}: a call cannot be stopped, so new episodes go to a new Python.`)
      do yield* Effect.sleep("250 millis")
      while (worker.episodes > 0 || !worker.isIdle())
    })
    yield* Effect.raceFirst(drained, worker.lost)
  }, Effect.scoped)

  const begin = Effect.suspend(() => {
    if (latest && !latest.isSpent()) return Effect.succeed(latest.ready)
    const next = { ready: Deferred.makeUnsafe<Staffed, Fault>(), isSpent: () => false }
    latest = next
    const life = Effect.catch(live(next), (fault) => {
      next.isSpent = () => true
      return Effect.flatMap(Deferred.fail(next.ready, fault), (told) => (told ? Effect.void : notify(fault.message)))
    })
    return Effect.as(Effect.forkIn(Effect.interruptible(Effect.setContext(life, services)), scope), next.ready)
  })
  const current = offTheClock(Effect.flatMap(Effect.uninterruptible(begin), Deferred.await))

  /** Gives one episode's requests, which go one at a time. Its state is deleted when the scope closes. */
  const join = Effect.gen(function* () {
    let home: { readonly worker: Staffed; readonly episode: string } | undefined
    const oneAtATime = yield* Semaphore.make(1)
    yield* Effect.addFinalizer(
      Effect.fnUntraced(function* () {
        if (!home) return
        const { worker, episode } = home
        worker.episodes--
        const deleting = yield* worker
          .request({ do: "end", episode })
          .pipe(
            Effect.ignore,
            Effect.tap(Effect.sync(() => worker.ids.delete(episode))),
            Effect.timeoutOption(launch.stallSeconds * 1000),
            Effect.interruptible,
            Effect.forkIn(scope),
          )
        yield* Effect.timeoutOption(Fiber.await(deleting), "2 seconds")
      }),
    )
    return Effect.fnUntraced(function* (
      wanted: unknown,
      what: Args & { readonly do: string },
      answer?: (question: unknown) => Attempt<unknown>,
    ) {
      if (!home) {
        const worker = yield* current
        const asked = typeof wanted === "string" ? wanted : crypto.randomUUID()
        // Episodes of one row may well be given the same.
        home = { worker, episode: worker.ids.has(asked) ? `${asked}-${crypto.randomUUID()}` : asked }
        worker.ids.add(home.episode)
        worker.episodes++
      }
      const { worker, episode } = home
      if (!worker.isLost()) return yield* worker.request({ ...what, episode }, answer)
      const { message } = yield* Effect.flip(worker.lost)
      return yield* environmentFault(`The tool's state for this episode is lost. ${message}`)
    }, oneAtATime.withPermit)
  })

  return { current, join }
})

export type Workers = Effect.Success<ReturnType<typeof keepWorkers>>
