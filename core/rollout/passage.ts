/** One episode's way through the stages. Each wait is counted, noted on its timeline, and named in case it stalls. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { bracketed } from "../bracketed.ts"
import type { Meter } from "../episode/agent-loop.ts"
import type { Stage } from "../progress.ts"
import { traced } from "../tracing.ts"
import type { ByStage } from "./controller.ts"
import type { Gate } from "./gate.ts"
import type { Level } from "./level.ts"
import { WEIGHTS } from "./stalls.ts"
import type { Timeline } from "./timeline.ts"
import type { Place } from "./usage.ts"

const WAITS_FOR: ByStage<string> = {
  acquire: "an environment",
  run: "the engine",
  evaluate: "an evaluator",
}

/** What the passages of one rollout share. */
export interface Course {
  readonly clock: Clock.Clock
  readonly gates: ByStage<Gate>
  readonly levels: Readonly<Record<Place, Level>>
  readonly countFailedStart: Effect.Effect<unknown>
  /** Of the episodes in a stage or in its queue. */
  count(stage: Stage, change: 1 | -1): void
  onTokens(count: number): void
  waitsFor(passage: Passage, what: string): void
}

export class Passage implements Meter {
  readonly #course: Course
  readonly #rank: number
  readonly #timeline: Timeline

  constructor(course: Course, rank: number, timeline: Timeline) {
    this.#course = course
    this.#rank = rank
    this.#timeline = timeline
  }

  inStage<A, E, R>(stage: Stage, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    const course = this.#course
    const counted = stage === "acquire" ? Effect.tapError(work, () => course.countFailedStart) : work
    const admitted = bracketed(traced(stage, {}, counted), () => {
      course.waitsFor(this, WAITS_FOR[stage])
      return this.#timeline.enter(stage, course.clock)
    })
    return bracketed(course.gates[stage].through(this.#rank, admitted), () => {
      course.count(stage, 1)
      course.waitsFor(this, `a place in the ${stage} stage`)
      return () => {
        course.count(stage, -1)
        course.waitsFor(this, "its environment to be given back")
      }
    })
  }

  forWeights<A>(wait: Effect.Effect<A>): Effect.Effect<A> {
    return this.#at("weights", WEIGHTS, wait)
  }

  atEngine<A, E>(turn: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return this.#at("engine", "the engine", traced("engine", {}, turn))
  }

  atTools<A, E>(tool: string, calls: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return this.#at("tools", `the tool ${tool}`, traced("tools", { tool }, calls))
  }

  onTokens(count: number): void {
    this.#course.onTokens(count)
  }

  #at<A, E>(place: "weights" | "engine" | "tools", what: string, wait: Effect.Effect<A, E>): Effect.Effect<A, E> {
    const { clock, levels, waitsFor } = this.#course
    return bracketed(wait, () => {
      waitsFor(this, what)
      const [leave, note] = [levels[place].enter(), this.#timeline.enter(place, clock)]
      return () => {
        note()
        leave()
      }
    })
  }
}
