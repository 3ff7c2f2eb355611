/** Trains the quickstart on three seeds and once with shuffled rewards, draws the curves, and prints the summaries. */
import { execFileSync } from "node:child_process"
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import type { TrainSummary } from "../core/run/summary.ts"
import { plotCurves } from "./plot.ts"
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
const plot = join(folder, "learning-curve.svg")
const curves = seeds.map((summary, seed) => curveOf(`seed ${seed}`, summary))
writeFileSync(plot, plotCurves([...curves, curveOf("shuffled rewards", shuffled)]))
console.log(JSON.stringify({ seeds, shuffled, plot }, null, 2))
