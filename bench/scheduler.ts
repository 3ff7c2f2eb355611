/** The real pool, rollout and training loop on virtual time: their own sizing beside fixed ones, and `async` beside `colocated`. */
import { sum } from "../core/sum.ts"
import { plotSweep } from "./plot.ts"
import { type Cells, publish, publishPlot, table } from "./report.ts"
import { coupled, fixed, turnByTurn } from "./simulation/baselines.ts"
import { GPUS, measurePlacement } from "./simulation/placement.ts"
import { measure, type Setting } from "./simulation/throughput.ts"
import { engineBound, hardware, limitOf, longTailedTools, type Workload, workloads } from "./simulation/workloads.ts"

const SIZES = [24, 48, 96, 192, 384]
/** As many as keep the CPU busy with slow starts, and too few for those to time out. */
const BATCH_ACQUIRE = 60

const percent = (share: number) => `${Math.round(share * 100)}%`
const limitFor = ({ hardware, phases }: Workload) =>
  sum(phases.map((costs) => limitOf(hardware, costs)[0])) / phases.length

async function bestOf<A>(choices: ReadonlyArray<A>, rate: (choice: A) => Promise<number>) {
  const tried: Array<{ choice: A; perSecond: number }> = []
  for (const choice of choices) tried.push({ choice, perSecond: await rate(choice) })
  return tried.reduce((a, b) => (b.perSecond > a.perSecond ? b : a))
}

const known = new Map<string, number>()
async function rateOf(workload: Workload, setting: Setting): Promise<number> {
  const key = JSON.stringify([workload.hardware.room, workload.phases, setting])
  const perSecond = known.get(key) ?? (await measure(workload, setting)).perSecond
  known.set(key, perSecond)
  return perSecond
}

/** Tries every size for one stage at a time, from the middle, with as many environments as the memory holds. */
async function sweep(workload: Workload) {
  let best = { choice: [96, 192, 192], perSecond: 0 }
  for (const stage of [0, 1, 2]) {
    best = await bestOf(
      SIZES.map((size) => best.choice.with(stage, size)),
      ([acquire = 1, run = 1, evaluate = 1]) => rateOf(workload, fixed(acquire, run, evaluate, workload.hardware.room)),
    )
  }
  return best
}

async function compareOn(workload: Workload): Promise<Cells> {
  const limit = limitFor(workload)
  const sizes = [...SIZES.filter((size) => size < workload.hardware.room), workload.hardware.room]
  const { perSecond } = await measure(workload, workload.budget ? { environments: workload.budget } : {})
  const best = await sweep(workload)
  const baselines = [
    await bestOf([24], (size) => rateOf(workload, coupled(size))),
    await bestOf(sizes, (size) => rateOf(workload, coupled(size))),
    await bestOf(sizes, (size) => turnByTurn(workload, size, BATCH_ACQUIRE)),
  ]
  return [
    workload.name,
    limit.toFixed(2),
    [...new Set(workload.phases.map((costs) => limitOf(workload.hardware, costs)[1]))].join(", "),
    perSecond.toFixed(2),
    percent(perSecond / limit),
    percent(perSecond / best.perSecond),
    `${best.perSecond.toFixed(2)} (${best.choice.join("/")})`,
    ...baselines.map((each, at) => each.perSecond.toFixed(2) + (at > 0 ? ` (${each.choice})` : "")),
  ]
}

async function publishWorkloads(): Promise<void> {
  const rows: Array<Cells> = []
  for (const workload of workloads) rows.push(await compareOn(workload))
  const ours = ["Simulated workload", "Limit, episodes/s", "Set by", "Untuned", "Of the limit", "Of the best fixed"]
  publish("scheduler", table([...ours, "Best fixed", "24 coupled", "Best coupled", "Best turn by turn"], rows))
}

async function publishRunWorkers(): Promise<void> {
  const within120: Workload = { name: "", hardware: { ...hardware, room: 120 }, phases: [longTailedTools] }
  const points: Array<readonly [number, number]> = []
  for (const run of [24, 48, 72, 96, 120])
    points.push([run, (await measure(within120, fixed(24, run, 24, 120))).perSecond])
  const untuned = (await measure(within120, { environments: 120 })).perSecond
  const titles = ["Simulated run workers, with 24 acquiring and 120 alive", ...points.map(([run]) => run), "Untuned"]
  const rates = [...points.map(([, perSecond]) => perSecond), untuned].map((each) => each.toFixed(2))
  publishPlot("run-workers", plotSweep(points, untuned, limitFor(within120)))
  publish("run-workers", table(titles, [["Episodes/s", ...rates]]))
}

async function publishPlacements(): Promise<void> {
  const rows: Array<Cells> = []
  for (const [name, costs] of Object.entries({
    "Long-tailed slow tools": longTailedTools,
    "Engine-bound": engineBound,
  })) {
    const colocated = await measurePlacement(costs)
    for (const gpus of [undefined, 4, 5, 6]) {
      const { stepsAnHour, busy } = gpus ? await measurePlacement(costs, gpus) : colocated
      const placement = gpus ? `async, ${gpus} sample and ${GPUS - gpus} train` : "colocated"
      rows.push([
        name,
        placement,
        stepsAnHour.toFixed(1),
        (stepsAnHour / colocated.stepsAnHour).toFixed(2),
        percent(busy),
      ])
    }
  }
  const titles = [
    `Simulated training on ${GPUS} GPUs`,
    "Placement",
    "Steps an hour",
    "Against colocated",
    "Engine busy",
  ]
  publish("placement", table(titles, rows))
}

await publishWorkloads()
await publishRunWorkers()
await publishPlacements()
