/** Tiltyard beside verifiers, Inspect and MCP-Universe, on one simulated engine. docs/performance.md has the method. */
import { parseArgs } from "node:util"
import * as Record from "effect/Record"
import { which } from "../providers/sandboxes/host-paths.ts"
import { median } from "./measuring.ts"
import { plotBars } from "./plot.ts"
import { bareLoop, peer, RUNTIMES, tiltyardOn } from "./race/entrants.ts"
import { type Course, type Entrant, type Heat, runHeat, startEngine } from "./race/heat.ts"
import { publishPlot, report, table } from "./report.ts"

interface Race extends Course {
  readonly title: string
  /** Only with no delay, where the rate does not depend on it: as many would take a peer ten minutes. */
  readonly peersEpisodes?: number
}

const RACES: Readonly<Record<string, Race>> = {
  functions: { title: "Tools in process, no delay", episodes: 5120, peersEpisodes: 256, concurrency: 64 },
  "functions-delayed": {
    title: "Tools in process, long-tailed delays",
    ...{ episodes: 256, concurrency: 128, delayMillis: 100 },
  },
  stdio: { title: "A stdio server for each episode, no delay", episodes: 48, concurrency: 8, stdio: true },
  "stdio-delayed": {
    title: "A stdio server for each episode, long-tailed delays",
    ...{ episodes: 24, concurrency: 8, stdio: true, delayMillis: 100 },
  },
}

interface Runner {
  readonly name: string
  readonly entrant: Entrant
  readonly side: "ours" | "peer" | "bare"
  readonly onlyStdio?: boolean
  /** A process that ends with its namespace adds its CPU time to no parent's. */
  readonly hidesCpu?: boolean
}

const ROUNDS = "3"
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: ROUNDS } },
})
const rounds = Number(values.rounds)
if (positionals.some((name) => !Object.hasOwn(RACES, name)) || !(Number.isInteger(rounds) && rounds > 0))
  throw new Error(`Name races among ${Object.keys(RACES).join(", ")}, and give --rounds a whole number above 0.`)
const chosen = Object.entries(RACES).filter(([name]) => positionals.length === 0 || positionals.includes(name))

const confined: Runner = {
  name: "Tiltyard, Node, in bubblewrap",
  side: "ours",
  entrant: tiltyardOn("Node", "bubblewrap"),
  hidesCpu: true,
  onlyStdio: true,
}
const runners: ReadonlyArray<Runner> = [
  ...Record.keys(RUNTIMES).map(
    (runtime): Runner => ({ name: `Tiltyard, ${runtime}`, side: "ours", entrant: tiltyardOn(runtime) }),
  ),
  ...(which("bwrap") ? [confined] : []),
  { name: "verifiers", side: "peer", entrant: await peer("run_verifiers.py", "verifiers") },
  { name: "Inspect", side: "peer", entrant: await peer("run_inspect.py", "inspect") },
  // It has no tools in process.
  {
    name: "MCP-Universe",
    side: "peer",
    entrant: await peer("run_mcpuniverse.py", "mcpuniverse-rollout"),
    onlyStdio: true,
  },
  { name: "A bare loop", side: "bare", entrant: bareLoop },
]

const perSecond = ({ answers, seconds }: Heat) => answers / seconds

function spreadOf(heats: ReadonlyArray<Heat>, figure: (heat: Heat) => number) {
  const values = heats.map(figure)
  return { median: median(values), low: Math.min(...values), high: Math.max(...values) }
}

const rounded = (value: number) => Number(value.toPrecision(3)).toLocaleString("en")
const shown = ({ median, low, high }: ReturnType<typeof spreadOf>) =>
  `${rounded(median)} (${rounded(low)} to ${rounded(high)})`

using engine = await startEngine()

/** The entrants take turns, so that a slow minute of the machine's falls on all of them. */
async function run(race: Race) {
  const results = runners
    .filter(({ onlyStdio }) => race.stdio || !onlyStdio)
    .map((runner) => ({ ...runner, heats: [] as Array<Heat> }))
  for (let round = 1; round <= rounds; round++) {
    for (const { name, side, entrant, heats } of results) {
      const episodes = (side === "peer" && race.peersEpisodes) || race.episodes
      const heat = await runHeat(engine, entrant, { ...race, episodes })
      heats.push(heat)
      console.error(`${race.title}, round ${round}: ${name} played ${rounded(perSecond(heat))} a second.`)
    }
  }
  return results.map((result) => ({ ...result, speed: spreadOf(result.heats, perSecond) }))
}

function tableOf(results: Awaited<ReturnType<typeof run>>): string {
  const bestOf = (side: Runner["side"]) =>
    Math.max(...results.filter((each) => each.side === side).map(({ speed }) => speed.median))
  return table(
    ["", "Episodes", "A second", "Times the best peer", "Share of bare", "CPU ms a turn", "Peak MB"],
    results.map(({ name, heats, speed, hidesCpu }) => [
      name,
      rounded(heats[0]?.answers ?? 0),
      shown(speed),
      (speed.median / bestOf("peer")).toFixed(2),
      (speed.median / bestOf("bare")).toFixed(2),
      hidesCpu ? "not seen" : shown(spreadOf(heats, ({ cpuSeconds, turns }) => (1000 * cpuSeconds) / turns)),
      shown(spreadOf(heats, ({ peakBytes }) => peakBytes / 1e6)),
    ]),
  )
}

const isWhole = values.rounds === ROUNDS
const panels = []
for (const [name, race] of chosen) {
  const results = await run(race)
  report(isWhole, `race-${name}`, `**${race.title}**, ${race.concurrency} at once`, tableOf(results))
  panels.push({
    title: race.title,
    bars: results.map(({ name, side, speed }) => ({ label: name, isOurs: side === "ours", ...speed })),
  })
}
if (isWhole && positionals.length === 0) publishPlot("race", plotBars("Episodes a second", panels))
