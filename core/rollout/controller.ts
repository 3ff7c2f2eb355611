/**
 * Sizes the stages. A stage grows only while episodes queue for it and what it draws on has room, so that of the
 * bottleneck is the one that moves. It shrinks when more episodes only make each other slower.
 */
import * as Record from "effect/Record"
import type { EngineLoad } from "../episode/engine.ts"
import type { Stage } from "../progress.ts"
import type { MachineLoad } from "./machine.ts"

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
  readonly elapsed: number
  /** The seconds in which episodes queued for it. */
  readonly queued: number
  /** Seconds spent, and work done in them: episodes, or for the run stage the engine's seconds and tokens. */
  readonly seconds: number
  readonly work: number
  readonly finished: number
}

/** What happened since the last one. */
export interface Sample {
  readonly stages: ByStage<StageSample>
  /** Environments that have started, spare ones included. */
  readonly environments: number
  readonly engine?: EngineLoad | undefined
  readonly machine?: MachineLoad | undefined
}

interface Knob {
  readonly limit: number
  /** Seconds for a unit of work with no crowding, as last seen. Missing just after a cut, while work ends that began before it. */
  readonly usual: number | undefined
  /** The totals since the limit was last judged. */
  readonly trial: Omit<StageSample, "inside">
}

export interface Tuning {
  readonly stages: ByStage<Knob>
  /** How many environments memory has room for. */
  readonly fit: number
  /** The most memory seen free, which is with the fewest environments. */
  readonly mostFree: number
  /** Over the last twenty samples or so, since even a CPU with room is often full for a second. */
  readonly cpu: number
}

const NO_TRIAL: Knob["trial"] = { seconds: 0, work: 0, finished: 0, queued: 0, elapsed: 0 }
const FIRST_RUN = 32
const GROWTH = 1.5
/** How many times its usual time work may take before the limit is cut. Chance alone seldom gets there. */
const CROWDED = 1.7
const CPU = { hasRoom: 0.97, isFull: 0.995 }
/** The engine's waiting requests, as a share of its running ones. A short queue keeps every slot filled. */
const ENGINE = { hasRoom: 0.15, isFull: 0.5 }
const MEMORY_SHARE = 0.9

export function startTuning({ fixed, environments, chosen, cpus }: Bounds, machine?: MachineLoad): Tuning {
  const beside = Math.min(Math.max(8, cpus), 32)
  const acquire = fixed.acquire ?? Math.max(1, Math.min(beside, Math.floor((fixed.run ?? 2 * beside) / 2)))
  const run = fixed.run ?? Math.max(chosen ? environments : FIRST_RUN, 2 * acquire)
  const limits = { acquire, run, evaluate: fixed.evaluate ?? beside }
  const stages = byStage((stage) => ({ limit: limits[stage], usual: Number.POSITIVE_INFINITY, trial: NO_TRIAL }))
  return { stages, fit: environments, mostFree: machine?.freeMemory ?? 0, cpu: 0 }
}

export interface Limits extends ByStage<number> {
  readonly environments: number
}

/** No more are let in than the stages hold, so a slow stage holds back those before it. */
export function limitsOf({ stages, fit }: Tuning): Limits {
  const limits = byStage((stage) => Math.round(stages[stage].limit))
  return { ...limits, environments: Math.min(fit, limits.acquire + limits.run + limits.evaluate) }
}

export function tune(tuning: Tuning, sample: Sample, bounds: Bounds): Tuning {
  const { freeMemory } = sample.machine ?? {}
  const cpu = tuning.cpu + ((sample.machine?.cpu ?? 0) - tuning.cpu) / 10
  const stages = byStage((stage) => {
    const [knob, seen] = [tuning.stages[stage], sample.stages[stage]]
    if (bounds.fixed[stage] !== undefined) return knob
    const next = stage === "run" && sample.engine ? byEngine(knob, seen, sample.engine) : bySpeed(knob, seen)
    // The engine may be what fills the CPU, and a stage that shrank far for that would only starve it.
    const first = startTuning(bounds).stages[stage].limit
    const most = Math.max(first, Math.min(bounds.environments, knob.limit * cpuAllows(cpu, isAtLimit(knob, seen))))
    return { ...next, limit: Math.max(1, Math.min(next.limit, most)) }
  })
  if (bounds.chosen || freeMemory === undefined) return { ...tuning, stages, cpu }
  const mostFree = Math.max(tuning.mostFree, freeMemory)
  const each = (mostFree - freeMemory) / sample.environments
  const fit = each > 0 && sample.environments > 0 ? Math.floor((MEMORY_SHARE * mostFree) / each) : tuning.fit
  return { stages, cpu, mostFree, fit: Math.max(1, Math.min(fit, bounds.environments)) }
}

/** On a crowded CPU a tool runs out of time, and that would be scored as the agent's doing. */
function cpuAllows(cpu: number, atLimit: boolean): number {
  if (cpu < CPU.hasRoom) return 1.1 / cpu
  return cpu >= CPU.isFull && atLimit ? 0.997 : 1
}

/** Until a lower limit has taken hold, or while one is not reached, moving it again shows nothing. */
const isAtLimit = ({ limit }: Knob, { inside }: StageSample): boolean =>
  inside <= Math.round(limit) + 1 && inside >= limit * 0.8

function byEngine(knob: Knob, seen: StageSample, { running, waiting, refuses }: EngineLoad): Knob {
  // A request that is refused too often becomes a fault, so there is no time to edge down.
  if (refuses) return { ...knob, limit: Math.min(knob.limit, seen.inside * 0.7), trial: NO_TRIAL }
  if (seen.queued > seen.elapsed / 2 && waiting <= running * ENGINE.hasRoom)
    return { ...knob, limit: knob.limit * 1.15 + 1 }
  return waiting > running * ENGINE.isFull && isAtLimit(knob, seen) ? { ...knob, limit: knob.limit * 0.95 } : knob
}

/**
 * For a resource that does not say how full it is. Past its capacity, work slows in step with the limit, and so the
 * slowdown says where the capacity is. The usual speed is then measured anew, in case it was the work that changed.
 */
function bySpeed({ limit, usual, trial }: Knob, seen: StageSample): Knob {
  const total = Record.map(trial, (sum, key) => sum + seen[key])
  if (total.finished < Math.max(16, limit) || !(total.seconds > 0 && total.work > 0)) {
    return { limit, usual, trial: total }
  }
  const pace = total.seconds / total.work
  if (usual === undefined) return { limit, usual: Number.POSITIVE_INFINITY, trial: NO_TRIAL }
  if (total.queued < total.elapsed / 2) return { limit, usual: Math.min(usual, pace), trial: NO_TRIAL }
  if (pace <= usual * CROWDED) return { limit: limit * GROWTH, usual: Math.min(usual, pace), trial: NO_TRIAL }
  const inTheWay = (total.seconds / total.elapsed) * (1 - usual / pace)
  return { limit: Math.max(limit * 0.4, limit - inTheWay), usual: undefined, trial: NO_TRIAL }
}
