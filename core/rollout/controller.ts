/**
 * Sizes the stages. A stage grows only while episodes queue for it and what it draws on has room, so that of the
 * bottleneck is the one that moves. It shrinks when more episodes only make each other slower.
 */
import * as Record from "effect/Record"
import type { EngineLoad } from "../episode/engine.ts"
import type { Stage } from "../progress.ts"
import type { MachineLoad } from "./machine.ts"
import { type Memory, measureMemory, unmeasured } from "./memory.ts"

export type ByStage<A> = Readonly<Record<Stage, A>>

export const byStage = <A>(value: (stage: Stage) => A): ByStage<A> => ({
  acquire: value("acquire"),
  run: value("run"),
  evaluate: value("evaluate"),
})

export interface Bounds {
  readonly fixed: Partial<ByStage<number | undefined>>
  /** The pool's budget. */
  readonly environments: number
  /** Whether the user chose that budget. Then the rollout starts at it, and memory does not lower it. */
  readonly chosen: boolean
  readonly cpus: number
}

export interface StageSample {
  readonly inside: number
  /** The seconds that episodes spent in it, added up. */
  readonly present: number
  /** The seconds in which it had an episode, and those in which others queued for it. */
  readonly occupied: number
  readonly queued: number
  /** Work that was done: episodes, the engine's tokens, or turns of calls. */
  readonly work: number
  /** The seconds that it took, and the sum of their squares. `spent` counts work that has not ended too. */
  readonly seconds: number
  readonly squares: number
  readonly spent: number
  /** Once there are as many as the limit, the limit has been tried. */
  readonly finished: number
}

/** What happened since the last one. The run stage is seen twice: at the engine, and at the tools. */
export interface Sample {
  readonly stages: ByStage<StageSample>
  readonly tools: StageSample
  /** Environments that have started, spare ones included. */
  readonly environments: number
  readonly failedStarts: number
  readonly engine?: EngineLoad | undefined
  readonly machine?: MachineLoad | undefined
}

interface Knob {
  readonly limit: number
  /** Seconds for a unit of work with no crowding, as last seen. Missing just after a cut, while older work ends. */
  readonly usual: number | undefined
  /** The totals since the limit was last judged. */
  readonly trial: Omit<StageSample, "inside">
}

export interface Tuning {
  readonly stages: ByStage<Knob>
  /** The most in the run stage that the tools are known to bear. A crowded tool times out, and that is scored. */
  readonly tools: Knob
  /** Left out where the user chose the budget, or the runtime cannot say. */
  readonly memory: Memory | undefined
  /** A little under the number of environments at which no more would start, for want of something unseen. */
  readonly ceiling: number
  /** Over the last twenty samples or so, since even a CPU with room is often full for a second. */
  readonly cpu: number
}

const NO_TRIAL: Knob["trial"] = {
  present: 0,
  occupied: 0,
  queued: 0,
  work: 0,
  seconds: 0,
  squares: 0,
  spent: 0,
  finished: 0,
}
const FIRST_RUN = 32
const GROWTH = 1.5
/** How many times its usual time work may take before the limit is cut. Chance alone seldom gets there. */
const CROWDED = 1.7
const CPU = { hasRoom: 0.985, isFull: 0.998 }
/** The engine's waiting requests, as a share of its running ones. A short queue keeps every slot filled. */
const ENGINE = { hasRoom: 0.15, isFull: 0.5 }

const untried = (limit: number): Knob => ({ limit, usual: Number.POSITIVE_INFINITY, trial: NO_TRIAL })

function firstLimits({ fixed, environments, chosen, cpus }: Bounds): ByStage<number> {
  const beside = Math.min(Math.max(8, cpus), 32)
  const acquire = fixed.acquire ?? Math.max(1, Math.min(beside, Math.floor((fixed.run ?? 2 * beside) / 2)))
  const run = fixed.run ?? Math.max(chosen ? environments : FIRST_RUN, 2 * acquire)
  return { acquire, run, evaluate: fixed.evaluate ?? beside }
}

export function startTuning(bounds: Bounds, machine?: MachineLoad): Tuning {
  const first = firstLimits(bounds)
  const memory = machine && !bounds.chosen ? unmeasured(machine.freeMemory, first.acquire) : undefined
  return {
    stages: byStage((stage) => untried(first[stage])),
    tools: untried(first.run * GROWTH),
    memory,
    ceiling: bounds.environments,
    cpu: 0,
  }
}

export interface Limits extends ByStage<number> {
  readonly environments: number
}

export const roomOf = ({ memory, ceiling }: Tuning): number => Math.floor(Math.min(ceiling, memory?.fit ?? ceiling))

/** No more are let in than the stages hold, so a slow stage holds back those before it. */
export function limitsOf(tuning: Tuning): Limits {
  const limits = byStage((stage) => Math.round(tuning.stages[stage].limit))
  return { ...limits, environments: Math.min(roomOf(tuning), limits.acquire + limits.run + limits.evaluate) }
}

export function tune(tuning: Tuning, sample: Sample, bounds: Bounds): Tuning {
  const { engine, machine } = sample
  const cpu = tuning.cpu + ((machine?.cpu ?? 0) - tuning.cpu) / 10
  const judged = bySpeed({ ...tuning.tools, limit: tuning.stages.run.limit }, sample.tools)
  const tools = judged.trial === NO_TRIAL ? judged : { ...judged, limit: tuning.tools.limit }

  const stages = byStage((stage) => {
    const [knob, seen] = [tuning.stages[stage], sample.stages[stage]]
    if (bounds.fixed[stage] !== undefined) return knob
    const next = stage === "run" && engine ? byEngine(knob, seen, engine) : bySpeed(knob, seen)
    const most = Math.min(bounds.environments, knob.limit * cpuAllows(cpu, isAtLimit(knob, seen)))
    // The engine may be what fills the CPU, and a stage that shrank far for that would only starve it.
    const limit = Math.min(next.limit, Math.max(firstLimits(bounds)[stage], most))
    return { ...next, limit: Math.max(1, stage === "run" ? Math.min(limit, tools.limit) : limit) }
  })
  const memory = tuning.memory && machine && measureMemory(tuning.memory, machine.freeMemory, sample.environments)
  return { stages, tools, memory, cpu, ceiling: nextCeiling(tuning.ceiling, sample, bounds) }
}

/** It soon rises again, since the cause may as well have been a broken task. */
function nextCeiling(ceiling: number, { failedStarts, stages, environments }: Sample, bounds: Bounds): number {
  const refused = !bounds.chosen && failedStarts > Math.max(1, stages.acquire.finished / 2)
  return Math.min(bounds.environments, refused ? Math.max(FIRST_RUN, environments * 0.9) : ceiling * 1.005)
}

function cpuAllows(cpu: number, atLimit: boolean): number {
  if (cpu < CPU.hasRoom) return 1.1 / cpu
  return cpu >= CPU.isFull && atLimit ? 0.997 : 1
}

/** Until a lower limit has taken hold, or while one is not reached, moving it again shows nothing. */
const isAtLimit = ({ limit }: Knob, { inside }: StageSample): boolean =>
  inside <= Math.round(limit) + 1 && inside >= limit * 0.8

const isWanted = ({ queued, occupied }: Knob["trial"]): boolean => queued > occupied / 4

function byEngine(knob: Knob, seen: StageSample, { running, waiting }: EngineLoad): Knob {
  if (isWanted(seen) && waiting <= running * ENGINE.hasRoom) return { ...knob, limit: knob.limit * 1.15 + 1 }
  return waiting > running * ENGINE.isFull && isAtLimit(knob, seen) ? { ...knob, limit: knob.limit * 0.95 } : knob
}

/**
 * For a resource that does not say how full it is. Past its capacity, work slows in step with the limit, and so the
 * slowdown says where the capacity is. The usual speed is then measured anew, in case it was the work that changed.
 */
function bySpeed({ limit, usual, trial }: Knob, seen: StageSample): Knob {
  const total = Record.map(trial, (sum, key) => sum + seen[key])
  if (total.finished < Math.max(16, limit)) return { limit, usual, trial: total }
  if (usual === undefined) return untried(limit)
  const { work, seconds, squares, spent } = total
  const grown = isWanted(total) ? limit * GROWTH : limit
  if (seconds === 0 || work === 0) return { limit: grown, usual, trial: NO_TRIAL }

  // Times have long tails, and the short ones end first. So the pace is judged by its least, and remembered by its most.
  const error = 1 + Math.sqrt(Math.max(0, squares / seconds ** 2 - 1 / work))
  const [pace, atMost] = [Math.min(seconds, spent) / work / error, (Math.max(seconds, spent) / work) * error]
  if (pace <= usual * CROWDED || !isWanted(total))
    return { limit: grown, usual: Math.min(usual, atMost), trial: NO_TRIAL }
  const useful = (total.present - spent * (1 - usual / pace)) / total.occupied
  return { limit: Math.max(limit * 0.4, Math.min(limit, useful)), usual: undefined, trial: NO_TRIAL }
}
