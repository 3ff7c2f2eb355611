/** The controller alone, and then steering the real rollout in a simulated world. */
import { describe, expect, it } from "vitest"
import { measure } from "../../../bench/simulation/throughput.ts"
import { limitOf } from "../../../bench/simulation/workloads.ts"
import { byStage, limitsOf, startTuning, tune } from "../../../core/rollout/controller.ts"
import { measureMemory, unmeasured } from "../../../core/rollout/memory.ts"
import { usageBetween } from "../../../core/rollout/usage.ts"

const open = { fixed: {}, environments: 1024, chosen: false, cpus: 4 }
const roomy = { cpu: 0.1, freeMemory: 1000 }

/** Episodes queue for every stage. Work there takes `pace(limit)`, and at the tools `toolPace(limit)`. */
function after(ticks, { bounds = open, pace = () => 1, toolPace = () => 1, queued = 1, ...sample }) {
  const seen = (inside, each) => ({
    inside,
    present: inside,
    occupied: 1,
    queued,
    seconds: inside,
    spent: inside,
    squares: 0,
    work: inside / each,
    finished: inside / each,
  })
  let tuning = startTuning(bounds, roomy)
  for (let tick = 0; tick < ticks; tick++) {
    const limits = limitsOf(tuning)
    const stages = byStage((stage) => seen(limits[stage], pace(limits[stage])))
    const tools = seen(limits.run, toolPace(limits.run))
    tuning = tune(tuning, { stages, tools, environments: 0, failedStarts: 0, machine: roomy, ...sample }, bounds)
  }
  return limitsOf(tuning)
}

it.for([
  [{}, [8, 32]],
  [{ cpus: 128 }, [32, 64]],
  [{ fixed: { acquire: 24 } }, [24, 48]],
  [{ fixed: { run: 5 } }, [2, 5]],
  [{ environments: 500, chosen: true }, [8, 500]],
])("starts with at least twice as many in run as in acquire: %j", ([bounds, [acquire, run]]) => {
  expect(after(0, { bounds: { ...open, ...bounds } })).toMatchObject({ acquire, run })
})

it("grows only the stages that episodes queue for, and none that is fixed", () => {
  expect(after(50, { queued: 0 })).toEqual(after(0, {}))
  const bounds = { ...open, fixed: { acquire: 3 } }
  expect(after(50, { bounds, environments: 500 })).toEqual({
    acquire: 3,
    run: 1024,
    evaluate: 1024,
    environments: 1024,
  })
})

it("stays near a capacity that shows only as slowness, however long it runs", () => {
  for (const ticks of [100, 101, 102, 2000]) {
    const { acquire } = after(ticks, { pace: (limit) => Math.max(1, limit / 40) })
    expect(acquire).toBeGreaterThanOrEqual(30)
    expect(acquire).toBeLessThanOrEqual(110)
  }
})

it("follows the engine's own queue", () => {
  expect(after(5, { engine: { running: 30, waiting: 0 } }).run).toBeGreaterThan(60)
  expect(after(5, { engine: { running: 30, waiting: 10 } }).run).toBe(32)
  expect(after(5, { engine: { running: 10, waiting: 20 } }).run).toBeLessThan(26)
})

it("does not crowd the tools, however much room the engine has", () => {
  const engine = { running: 1, waiting: 0 }
  expect(after(60, { engine, toolPace: () => 1000 }).run).toBe(48)
  for (const ticks of [100, 101, 102, 2000]) {
    expect(after(ticks, { engine, toolPace: (limit) => Math.max(1, limit / 40) }).run).toBeLessThanOrEqual(120)
  }
})

it("does not grow on a full CPU, and comes back down to where it began", () => {
  expect(after(3000, { machine: { ...roomy, cpu: 1 } })).toEqual(after(0, {}))
})

it("lets in what nine tenths of the free memory holds, unless the user chose the budget", () => {
  expect([0, 1].map((ticks) => after(ticks, { environments: 8 }).environments)).toEqual([8, 32])
  const sample = { environments: 10, machine: { ...roomy, freeMemory: 500 } }
  expect(after(1, sample).environments).toBe(18)
  expect(after(1, { ...sample, environments: 1, machine: { ...roomy, freeMemory: 0 } }).environments).toBe(1)
  expect(after(1, { ...sample, bounds: { ...open, environments: 40, chosen: true } }).environments).toBe(40)
})

it("does not charge the last environment of a step with the memory that the trainer took", () => {
  const readings = [
    [992, 8],
    [968, 32],
    [468, 32],
    [499, 1],
  ]
  const { fit } = readings.reduce((memory, [free, count]) => measureMemory(memory, free, count), unmeasured(1000, 8))
  expect(fit).toBeGreaterThan(20)
})

describe("in a simulated world", () => {
  const hardware = { slots: 12, cores: 4, room: 200, reportsLoad: true }
  const costs = {
    turns: 2,
    turnAtEngine: 8,
    tool: 1,
    toolSpread: 0.4,
    toolCpu: 0,
    acquireWait: 1,
    acquireCpu: 0.5,
    evaluateWait: 1,
    evaluateCpu: 0,
  }

  it("outlasts a limit on environments that shows only as starts that fail", async () => {
    const workload = { hardware: { ...hardware, room: 45, hidesMemory: true }, phases: [{ ...costs, tool: 80 }] }
    const stops = []
    const { perSecond, faults } = await measure(workload, {}, ({ stop }) => stop && stops.push(stop))
    expect(perSecond / limitOf(workload.hardware, workload.phases[0])[0]).toBeGreaterThan(0.85)
    expect(faults).toBeGreaterThan(0)
    expect(stops.filter((stop) => stop === "fault").length).toBeLessThan(stops.length / 20)
  })

  it.for([
    ["engine", {}, { tool: 80 }, {}, 0.9],
    ["cpu", {}, { acquireCpu: 9 }, {}, 0.9],
    ["memory", { room: 30 }, { tool: 80 }, {}, 0.8],
    ["environments", { room: 30 }, { tool: 80 }, { environments: 30 }, 0.9],
    ["evaluate", {}, { evaluateWait: 20 }, { stages: { evaluate: 2 } }, 0.1],
  ])("nears the limit with no fault, and names it: %s", async ([limitedBy, machine, work, setting, share]) => {
    const workload = { hardware: { ...hardware, ...machine }, phases: [{ ...costs, ...work }] }
    const totals = []
    const { perSecond, faults } = await measure(workload, setting, (event) => event.totals && totals.push(event.totals))
    expect(perSecond / limitOf(workload.hardware, workload.phases[0])[0]).toBeGreaterThan(share)
    expect(faults).toBe(0)
    expect(usageBetween(totals[300], totals.at(-1))).toMatchObject({ limitedBy })
  })
})
