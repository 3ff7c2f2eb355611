/** The bounded stages that an episode passes through. All its time is counted in one place or another. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { bracketed } from "../bracketed.ts"
import { Progress } from "../progress.ts"
import { byStage, type Limits } from "./controller.ts"
import { Gate } from "./gate.ts"
import { Level } from "./level.ts"
import { type Course, Passage } from "./passage.ts"
import { ROOM, watchForStalls } from "./stalls.ts"
import type { Timeline } from "./timeline.ts"
import type { Place, Readings, Scarce } from "./usage.ts"

export const makeStages = Effect.fnUntraced(function* (limits: Limits) {
  const [progress, clock, waitsFor] = [yield* Progress, yield* Clock.Clock, yield* watchForStalls]
  const began = clock.monotonicTimeNanosUnsafe()
  const now = () => Number(clock.monotonicTimeNanosUnsafe() - began) / 1e9
  const entrance = new Gate(limits.environments, now)
  const gates = byStage((stage) => new Gate(limits[stage], now))
  const levels: Readonly<Record<Place, Level>> = {
    ...byStage((stage) => gates[stage].inside),
    environment: entrance.queue,
    acquireQueue: gates.acquire.queue,
    runQueue: gates.run.queue,
    evaluateQueue: gates.evaluate.queue,
    weights: new Level(now),
    engine: new Level(now),
    tools: new Level(now),
  }
  const full: Record<Scarce, number> = { engine: 0, cpu: 0, memory: 0, environments: 0 }
  const episodes = { acquire: 0, run: 0, evaluate: 0 }
  let [tokens, failedStarts] = [0, 0]

  const course: Course = {
    clock,
    gates,
    levels,
    waitsFor,
    countFailedStart: Effect.sync(() => failedStarts++),
    count(stage, change) {
      episodes[stage] += change
      progress({ type: "stages", episodes: { ...episodes } })
    },
    onTokens(count) {
      tokens += count
      progress({ type: "tokens", count })
    },
  }

  return {
    levels,
    full,
    /** Holds one place among the environments. */
    admit<A, E, R>(rank: number, timeline: Timeline, work: (passage: Passage) => Effect.Effect<A, E, R>) {
      const passage = new Passage(course, rank, timeline)
      return bracketed(entrance.through(rank, work(passage)), () => {
        waitsFor(passage, ROOM)
        return () => waitsFor(passage)
      })
    },
    resize(next: Limits): void {
      byStage((stage) => gates[stage].resize(next[stage]))
      entrance.resize(next.environments)
    },
    read(): Readings {
      const places = Record.map(levels, (level) => level.read())
      return { seconds: now(), tokens, failedStarts, attempts: entrance.inside.read().left, places, full: { ...full } }
    },
  }
})

export type Stages = Effect.Success<ReturnType<typeof makeStages>>
