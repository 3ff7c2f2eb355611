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
import { sum } from "../core/sum.ts"
import { linesOf } from "../runtimes/view/lines.ts"
import { cpuMillis, peakMegabytes, throughShell } from "./measuring.ts"
import { print, report, table } from "./report.ts"
import { writeSimulatedRun } from "./simulation/run.ts"

const [MOST, EPISODES_A_STEP] = [100_000, 256]

interface Cost {
  readonly wall: number
  readonly cpu: number
}

/** By kind. Each text is new to the server, so nothing that it remembers helps. */
const requestsFor = (steps: number, { id, group }: { id: string; group: string }) => ({
  "The slowest filter or sort without text": [
    "episodes",
    `episodes?sort=reward&offset=${(steps - 1) * EPISODES_A_STEP}`,
    "episodes?task=refunds/1184",
    "episodes?task=unds/11",
    `episodes?fromStep=${steps >> 2}&toStep=${steps >> 1}&sort=tokens&descending=true`,
    "episodes?minReward=0.2&maxReward=0.8",
    "episodes?split=heldOut",
    "episodes?stop=turn_limit",
    "episodes?fault=any",
    "episodes?tool=view_photo",
  ],
  "The slowest search: rare, common and two-letter words, phrases": [
    ...["A18288", "eastern", "refund", "ee", "eé", "The payment service timed out"].map(
      (text) => `episodes?text=${text}`,
    ),
    "episodes?text=kettle&task=unds/1&fromStep=2&minReward=0.2&split=train&stop=answered&fault=none&tool=get_order&sort=seconds",
  ],
  "Charts over steps": ["steps"],
  Tools: ["tools"],
  "The timeline, of the last steps or of all": ["timeline", `timeline?fromStep=0&toStep=${steps}`],
  "An episode, its group or its tokens": [`episode?id=${id}`, `group?id=${group}`, `tokens?id=${id}`],
})

/** The server's side: it says where it listens, then answers each line with what it has used so far. */
const serve = Effect.fnUntraced(function* (run: string) {
  const { serveDashboard } = yield* Effect.promise(() => import("../runtimes/view/job.ts"))
  console.log(JSON.stringify(yield* serveDashboard([run], "127.0.0.1", 0)))
  const used = () => ({ cpu: cpuMillis(), megabytes: peakMegabytes() })
  const lines = createInterface(process.stdin).on("line", () => console.log(JSON.stringify(used())))
  yield* Effect.promise(() => once(lines, "close"))
}, Effect.scoped)

async function startView(run: string, cache: string) {
  const began = performance.now()
  const child = spawn("sh", throughShell(process.execPath, import.meta.filename, "--serve", run), {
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
  const opened: Array<RunInfo> = []
  const opening = await view.cost(async () => opened.push(await view.info()))
  const requests = [{ kind: "Opening the run", path: "runs", ...opening }]
  const [info] = opened
  if (info?.indexed !== 1 || info.episodes < episodes) throw new Error(`It opened as ${JSON.stringify(info)}.`)
  const [oldest = ""] = linesOf(log)
    .take(1)
    .map(({ bytes }) => bytes.toString())
  for (const [kind, paths] of Object.entries(requestsFor(steps, JSON.parse(oldest)))) {
    for (const path of paths)
      requests.push({ kind, path, ...(await view.cost(() => view.get(`runs/${info.key}/${path}`))) })
  }
  const whileAnswering = await view.used()
  await view.stop()
  const index = sum(readdirSync(join(cache, "views")).map((name) => statSync(join(cache, "views", name)).size))
  return { scan, indexing, slowest, started, requests, whileIndexing, whileAnswering, index, log: statSync(log).size }
}

type Measured = Awaited<ReturnType<typeof measure>>

const megabytes = (count: number) => `${Math.round(count).toLocaleString("en")} MB`
const seconds = ({ wall }: Cost) => `${(wall / 1000).toFixed(1)} s`
const millis = ({ wall, cpu }: Cost) => `${Math.round(wall)} (${Math.round(cpu)})`

const summaryOf = (measured: Measured): Array<[string, string]> => [
  ["`episodes.jsonl`", megabytes(measured.log / 1e6)],
  ["The index", megabytes(measured.index / 1e6)],
  ["Reading and parsing every line, for comparison", seconds(measured.scan)],
  ["Indexing", seconds(measured.indexing)],
  ["Starting `view` from a checkout", seconds(measured.started)],
  ...[...Map.groupBy(measured.requests, ({ kind }) => kind)].map(([kind, costs]): [string, string] => [
    kind,
    `${Math.round(Math.max(...costs.map(({ wall }) => wall)))} ms`,
  ]),
  ["Peak RSS while indexing", megabytes(measured.whileIndexing.megabytes)],
  ["Peak RSS while answering", megabytes(measured.whileAnswering.megabytes)],
]

const detailOf = ({ indexing, slowest, requests }: Measured): Array<[string, string]> => [
  ["Indexing", millis(indexing)],
  ["The slowest list of runs meanwhile", String(Math.round(slowest))],
  ...requests.map((request): [string, string] => [request.path, millis(request)]),
]

async function compare(most: number): Promise<void> {
  const sizes = [most / 10, most]
  const results: Array<Measured> = []
  for (const episodes of sizes) {
    const folder = mkdtempSync(join(tmpdir(), "tiltyard-bench-"))
    const remove = () => rmSync(folder, { recursive: true, force: true })
    process.once("SIGINT", () => process.exit(130)).once("exit", remove)
    results.push(await measure(folder, episodes).finally(remove))
  }
  function bySize(title: string, figuresOf: typeof summaryOf): string {
    const columns = results.map(figuresOf)
    const rows = columns.at(-1)?.map(([name], at) => [name, ...columns.map((column) => column[at]?.[1] ?? "")])
    return table([title, ...sizes.map((size) => `${size.toLocaleString("en")} episodes`)], rows ?? [])
  }
  print(bySize("Milliseconds (of CPU)", detailOf))
  report(most === MOST, "view", bySize("`view`", summaryOf))
}

const [first = MOST, run = "", episodes = ""] = process.argv.slice(2)
if (first === "--serve") await Effect.runPromise(serve(run))
else if (first === "--write")
  writeSimulatedRun(run, { episodes: +episodes, steps: Math.ceil(+episodes / EPISODES_A_STEP) })
else await compare(Number(first))
