/** The simulated workloads, and the most episodes a second that each allows. */
import type { Costs, Hardware } from "./world.ts"

export interface Workload {
  readonly name: string
  readonly hardware: Hardware
  /** The user's `--environments`. */
  readonly budget?: number
  /** Each lasts as long as the others. */
  readonly phases: readonly [Costs, ...Array<Costs>]
}

/** One machine for all. */
export const hardware: Hardware = { slots: 48, cores: 16, room: 400, reportsLoad: true }

const usual: Costs = {
  turns: 4,
  turnAtEngine: 3,
  tool: 1,
  toolSpread: 0.4,
  toolCpu: 0,
  acquireWait: 2,
  acquireCpu: 1,
  evaluateWait: 1,
  evaluateCpu: 0.25,
}

export const longTailedTools: Costs = { ...usual, tool: 12, toolSpread: 1.2 }
const slowAcquiring: Costs = { ...usual, acquireWait: 15, acquireCpu: 6 }
export const engineBound: Costs = { ...usual, turnAtEngine: 8, tool: 0.5 }

export const workloads: ReadonlyArray<Workload> = [
  { name: "Long-tailed slow tools", hardware, phases: [longTailedTools] },
  { name: "The same, engine gives no load", hardware: { ...hardware, reportsLoad: false }, phases: [longTailedTools] },
  { name: "The same, a budget of 120", hardware: { ...hardware, room: 120 }, budget: 120, phases: [longTailedTools] },
  { name: "The same, memory for 120", hardware: { ...hardware, room: 120 }, phases: [longTailedTools] },
  { name: "Slow acquiring", hardware, phases: [slowAcquiring] },
  { name: "Tools that compute", hardware, phases: [{ ...usual, toolCpu: 3 }] },
  { name: "Slow evaluation", hardware, phases: [{ ...usual, evaluateWait: 40, evaluateCpu: 1 }] },
  { name: "Engine-bound", hardware, phases: [engineBound] },
  {
    name: "Changes midway",
    hardware,
    phases: [engineBound, { ...longTailedTools, acquireWait: 15, acquireCpu: 3 }],
  },
]

/** By Little's law, for each resource alone. */
export function limitOf({ slots, cores, room }: Hardware, costs: Costs): readonly [perSecond: number, by: string] {
  const [atEngine, cpu] = [
    costs.turns * costs.turnAtEngine,
    costs.acquireCpu + (costs.turns - 1) * costs.toolCpu + costs.evaluateCpu,
  ]
  const life = atEngine + cpu + (costs.turns - 1) * costs.tool + costs.acquireWait + costs.evaluateWait
  const limits = [
    [slots / atEngine, "engine slots"],
    [cores / cpu, "CPU"],
    [room / life, "live environments"],
  ] as const
  return limits.reduce((a, b) => (b[0] < a[0] ? b : a))
}
