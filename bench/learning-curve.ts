/**
 * Trains the quickstart on three seeds and once with shuffled rewards, and draws the curves. It prints the summaries as
 * JSON, or with `--publish` writes its table and plot in docs/.
 */
import { execFileSync } from "node:child_process"
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import type { TrainSummary } from "../core/run/summary.ts"
import { plotCurves } from "./plot.ts"
import { publish, publishPlot, table, withInterval } from "./report.ts"
import { trainOnShuffledRewards } from "./shuffled-rewards.ts"

mkdirSync("runs", { recursive: true })
const folder = mkdtempSync(join("runs", "curve-"))

const seeds = [0, 1, 2].map((seed): TrainSummary => {
  const words = ["start", "-s", "--", "--seed", String(seed), "--out", join(folder, `seed-${seed}`), "--json"]
  return JSON.parse(execFileSync("npm", words, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] }))
})
const shuffled = await trainOnShuffledRewards({ seed: 0, out: join(folder, "shuffled") })

const curveOf = (label: string, { run, heldOut }: TrainSummary) => ({
  label,
  heldOut,
  training: readFileSync(join(run, "steps.jsonl"), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line)),
})
const runs = [
  ...seeds.map((summary, seed) => [`Seed ${seed}`, summary] as const),
  ["Shuffled rewards", shuffled] as const,
]
const svg = plotCurves(runs.map(([label, summary]) => curveOf(label.toLowerCase(), summary)))

if (process.argv.includes("--publish")) {
  const rows = runs.map(([label, { heldOut, seconds }]) => {
    const [before, after] = [heldOut[0], heldOut.at(-1)]
    if (!before || !after) throw new Error(`${label} has no held-out scores.`)
    const gain = (after.mean - before.mean).toFixed(2)
    return [label, withInterval(before, 2), withInterval(after, 2), gain, (seconds / 60).toFixed(1)]
  })
  publishPlot("learning-curve", svg)
  publish("learning-curve", table(["Run", "Before RL", "After RL", "Gain", "Minutes"], rows))
} else {
  const plot = join(folder, "learning-curve.svg")
  writeFileSync(plot, svg)
  console.log(JSON.stringify({ seeds, shuffled, plot }, null, 2))
}
