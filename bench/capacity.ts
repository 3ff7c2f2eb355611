/** What one process holds, and how its costs grow, on the race's simulated engine. docs/performance.md has the method. */
import * as Record from "effect/Record"
import { FILLER } from "./race/chain.ts"
import { RUNTIMES, tiltyardOn } from "./race/entrants.ts"
import { type Heat, runHeat, startEngine } from "./race/heat.ts"
import { type Cells, publish, table } from "./report.ts"

const count = (value: number) => Math.round(value).toLocaleString("en")
const megabytes = ({ peakBytes }: Heat) => count(peakBytes / 1e6)
/** About 50 tokens each time. */
const filler = (times: number) => Array(times).fill(FILLER).join(" ")

using engine = await startEngine()

/** The engine answers no last turn until it has them all, and then answers all at once. */
async function holding() {
  const [episodes, rows] = [10_000, [] as Array<Cells>]
  for (const runtime of Record.keys(RUNTIMES)) {
    const heat = await runHeat(engine, tiltyardOn(runtime), {
      episodes,
      concurrency: episodes,
      gather: episodes,
      filler: filler(8),
    })
    rows.push([runtime, count(heat.mostAtOnce), count(heat.longestPrompt), megabytes(heat), count(heat.seconds)])
  }
  return table(["Runtime", "Requests at the engine", "Tokens in each", "Peak RSS, MB", "Seconds"], rows)
}

/** Each length gets 3,000 turns in all, and every turn adds as many tokens. */
async function lengths() {
  const rows: Array<Cells> = []
  for (const turns of [10, 25, 50, 100]) {
    const heat = await runHeat(engine, tiltyardOn("Node"), {
      turns,
      episodes: 3000 / turns,
      concurrency: 8,
      filler: filler(26),
    })
    const [kilobytes, millis] = [heat.requestBytes / 1000 / heat.turns, (1000 * heat.cpuSeconds) / heat.turns]
    rows.push([
      turns,
      count(heat.longestPrompt),
      count(kilobytes),
      millis.toFixed(2),
      ((1000 * millis) / kilobytes).toFixed(1),
    ])
  }
  return table(["Turns", "Tokens in the last request", "Mean request, kB", "CPU ms a turn", "CPU µs a kB"], rows)
}

async function growth() {
  const rows: Array<Cells> = []
  for (const runtime of Record.keys(RUNTIMES)) {
    const play = (episodes: number) => runHeat(engine, tiltyardOn(runtime), { episodes, concurrency: 64 })
    const [few, many] = [await play(2000), await play(20_000)]
    const times = (figure: "seconds" | "peakBytes") => (many[figure] / few[figure]).toFixed(2)
    rows.push([
      runtime,
      few.seconds.toFixed(1),
      many.seconds.toFixed(1),
      times("seconds"),
      megabytes(few),
      megabytes(many),
      times("peakBytes"),
    ])
  }
  return table(
    ["Runtime", "Seconds for 2,000", "For 20,000", "Times", "Peak MB for 2,000", "For 20,000", "Times"],
    rows,
  )
}

const PARTS = { holding, lengths, growth }
const named = process.argv.slice(2)
if (named.some((name) => !Object.hasOwn(PARTS, name)))
  throw new Error(`Name parts among ${Object.keys(PARTS).join(", ")}.`)
for (const [name, measure] of Object.entries(PARTS))
  if (named.length === 0 || named.includes(name)) publish(`capacity-${name}`, await measure())
