/**
 * `tiltyard view` on simulated runs of two sizes: indexing, opening again, each kind of request over HTTP, and memory.
 * Each `view` is a process of its own. The one word is the larger run's episodes (100,000).
 */
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { setTimeout } from "node:timers/promises"
import * as Effect from "effect/Effect"
import type { RunInfo } from "../core/http/dashboard/protocol.ts"
import { sum } from "../core/training/advantages.ts"
import { linesOf } from "../runtimes/view/lines.ts"
import { writeSimulatedRun } from "./simulation/run.ts"
import { printRow, printTitles } from "./table.ts"

const EPISODES_A_STEP = 256

interface Cost {
  readonly wall: number
  readonly cpu: number
}

const cpuMillis = () => (({ user, system }) => (user + system) / 1000)(process.cpuUsage())

/** Each text is new to the server, so nothing that it remembers helps. */
const requestsFor = (steps: number, { id, group }: { id: string; group: string }): Record<string, string> => ({
  "First page of episodes": "episodes",
  "Last page, by reward": `episodes?sort=reward&offset=${(steps - 1) * EPISODES_A_STEP}`,
  "A task": "episodes?task=refunds/1184",
  "Part of a task's id": "episodes?task=unds/11",
  "Steps, sorted by tokens": `episodes?fromStep=${steps >> 2}&toStep=${steps >> 1}&sort=tokens&descending=true`,
  Reward: "episodes?minReward=0.2&maxReward=0.8",
  Split: "episodes?split=heldOut",
  Stop: "episodes?stop=turn_limit",
  Fault: "episodes?fault=any",
  Tool: "episodes?tool=view_photo",
  "Text, rare": "episodes?text=A18288",
  "Text, in none": "episodes?text=eastern",
  "Text, common": "episodes?text=refund",
  "Text, two letters": "episodes?text=ee",
  "Text, two letters, in none": "episodes?text=eé",
  "Text, a phrase": "episodes?text=The payment service timed out",
  "Text with all other filters": `episodes?text=kettle&task=unds/1&fromStep=2&minReward=0.2&split=train&stop=answered&fault=none&tool=get_order&sort=seconds`,
  "Charts over steps": "steps",
  Tools: "tools",
  "Timeline, last steps": "timeline",
  "Timeline, all steps": `timeline?fromStep=0&toStep=${steps}`,
  "An episode": `episode?id=${id}`,
  "Its group": `group?id=${group}`,
  "Its tokens": `tokens?id=${id}`,
})

/** The server's side: it says where it listens, then answers each line with what it has used so far. */
const serve = Effect.fnUntraced(function* (run: string) {
  const { serveDashboard } = yield* Effect.promise(() => import("../runtimes/view/job.ts"))
  console.log(JSON.stringify(yield* serveDashboard([run], "127.0.0.1", 0)))
  const used = () => ({ cpu: cpuMillis(), megabytes: process.resourceUsage().maxRSS / 1024 })
  const lines = createInterface(process.stdin).on("line", () => console.log(JSON.stringify(used())))
  yield* Effect.promise(() => once(lines, "close"))
}, Effect.scoped)

async function startView(run: string, cache: string) {
  const began = performance.now()
  // Through a shell that stays, since a child's peak memory starts at what its parent holds.
  const child = spawn("sh", ["-c", '"$@"; exit $?', "sh", process.execPath, import.meta.filename, "--serve", run], {
    env: { ...process.env, TILTYARD_CACHE: cache, TILTYARD_TOKEN: "" },
    stdio: ["pipe", "pipe", "inherit"],
  })
  const said = createInterface(child.stdout)[Symbol.asyncIterator]()
  const next = async () => JSON.parse((await said.next()).value ?? "")
  const { url } = await next()
  function used(): Promise<{ cpu: number; megabytes: number }> {
    child.stdin.write("\n")
    return next()
  }
  async function get<A>(path: string): Promise<A> {
    const response = await fetch(`${url}api/${path}`)
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`)
    return response.json()
  }
  return {
    get,
    used,
    info: async () => (await get<[RunInfo]>("runs"))[0],
    sinceStart: async (): Promise<Cost> => ({ wall: performance.now() - began, cpu: (await used()).cpu }),
    async cost(work: () => Promise<unknown>): Promise<Cost> {
      const [{ cpu }, from] = [await used(), performance.now()]
      await work()
      return { wall: performance.now() - from, cpu: (await used()).cpu - cpu }
    },
    stop: () => Promise.all([once(child, "close"), child.stdin.end()]),
  }
}

/** What any answer would cost with no index: each line read and parsed. */
function plainScan(log: string): Cost {
  const [wall, cpu] = [performance.now(), cpuMillis()]
  for (const { bytes } of linesOf(log)) JSON.parse(bytes.toString())
  return { wall: performance.now() - wall, cpu: cpuMillis() - cpu }
}

async function measure(folder: string, episodes: number) {
  const [run, cache, steps] = [join(folder, "run"), join(folder, "cache"), Math.ceil(episodes / EPISODES_A_STEP)]
  execFileSync(process.execPath, [import.meta.filename, "--write", run, String(episodes)], { stdio: "inherit" })
  const log = join(run, "episodes.jsonl")
  const scan = plainScan(log)

  const first = await startView(run, cache)
  let slowest = 0
  for (let share = 0; share < 1; ) {
    await setTimeout(500)
    const asked = performance.now()
    share = (await first.info()).indexed
    slowest = Math.max(slowest, performance.now() - asked)
  }
  const [indexing, whileIndexing] = [await first.sinceStart(), await first.used()]
  await first.stop()

  const view = await startView(run, cache)
  const started = await view.sinceStart()
  const costs = new Map<string, Cost>()
  const opened: Array<RunInfo> = []
  costs.set("Open the run", await view.cost(async () => opened.push(await view.info())))
  const [info] = opened
  if (info?.indexed !== 1 || info.episodes < episodes) throw new Error(`It opened as ${JSON.stringify(info)}.`)
  const [oldest = ""] = linesOf(log)
    .take(1)
    .map(({ bytes }) => bytes.toString())
  for (const [name, path] of Object.entries(requestsFor(steps, JSON.parse(oldest)))) {
    costs.set(name, await view.cost(() => view.get(`runs/${info.key}/${path}`)))
  }
  const whileAnswering = await view.used()
  await view.stop()
  const index = sum(readdirSync(join(cache, "views")).map((name) => statSync(join(cache, "views", name)).size))
  return { scan, indexing, slowest, started, costs, whileIndexing, whileAnswering, index, log: statSync(log).size }
}

async function compare(most: number): Promise<void> {
  const sizes = [most / 10, most]
  const results: Array<Awaited<ReturnType<typeof measure>>> = []
  for (const episodes of sizes) {
    const folder = mkdtempSync(join(tmpdir(), "tiltyard-bench-"))
    const remove = () => rmSync(folder, { recursive: true, force: true })
    process.once("SIGINT", () => process.exit(130)).once("exit", remove)
    results.push(await measure(folder, episodes).finally(remove))
  }
  const row = (name: string, cell: (result: (typeof results)[number]) => string | number) =>
    printRow([name, ...results.map(cell)])
  const seconds = ({ wall, cpu }: Cost) => `${(wall / 1000).toFixed(1)} (${(cpu / 1000).toFixed(1)})`
  const millis = ({ wall, cpu }: Cost) => `${Math.round(wall)} (${Math.round(cpu)})`
  const worst = (costs: Map<string, Cost>) => Math.max(...costs.values().map(({ wall }) => wall))
  const titles = sizes.map((size) => `${size.toLocaleString("en")} episodes`)

  printTitles(["`view`", ...titles])
  row("`episodes.jsonl`, MB", ({ log }) => Math.round(log / 1e6))
  row("Index, MB", ({ index }) => Math.round(index / 1e6))
  row("Plain scan, s (CPU)", ({ scan }) => seconds(scan))
  row("Indexing, s (CPU)", ({ indexing }) => seconds(indexing))
  row("Slowest list of runs meanwhile, ms", ({ slowest }) => Math.round(slowest))
  row("Starting again, until it listens, s (CPU)", ({ started }) => seconds(started))
  row("Slowest request once indexed, ms", ({ costs }) => Math.round(worst(costs)))
  row("Plain scan over that", ({ scan, costs }) => `${Math.round(scan.wall / worst(costs))}×`)
  row("Peak RSS while indexing, MB", ({ whileIndexing }) => Math.round(whileIndexing.megabytes))
  row("Peak RSS while answering, MB", ({ whileAnswering }) => Math.round(whileAnswering.megabytes))
  printTitles(["Request, ms (CPU)", ...titles])
  for (const name of results[0]?.costs.keys() ?? [])
    row(name, ({ costs }) => millis(costs.get(name) ?? { wall: 0, cpu: 0 }))
}

const [first = "100000", run = "", episodes = ""] = process.argv.slice(2)
if (first === "--serve") await Effect.runPromise(serve(run))
else if (first === "--write")
  writeSimulatedRun(run, { episodes: +episodes, steps: Math.ceil(+episodes / EPISODES_A_STEP) })
else await compare(Number(first))
