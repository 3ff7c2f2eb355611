/** `npm run bench`: every benchmark, or the one that is named. One that fails does not stop the rest. */
import { spawnSync } from "node:child_process"
import { join } from "node:path"
import { BENCHMARKS } from "./benchmarks.ts"
import { BARE } from "./environments/bare.ts"

const HELP = [
  "npm run bench [-- NAME [WORDS]]",
  "Runs every benchmark, or one, and writes its tables and plots in docs/performance.md.",
  "A part of one, or another size, is only printed. The minutes are rough, for two cores.",
  "",
  ...Object.entries(BENCHMARKS).map(
    ([name, { usage = "", minutes, measures }]) =>
      `  ${`${name} ${usage}`.padEnd(28)}${String(minutes).padStart(3)} min  ${measures}`,
  ),
].join("\n")

/** A provider implies `environments`, and a URL `tools`. */
function withName(words: ReadonlyArray<string>): ReadonlyArray<string> {
  const [first = ""] = words
  if (Object.hasOwn(BARE, first)) return ["environments", ...words]
  return /^https?:/.test(first) ? ["tools", ...words] : words
}

function run([named, ...words]: ReadonlyArray<string>): number {
  const chosen = Object.entries(BENCHMARKS).filter(([name]) => named === undefined || name === named)
  if (chosen.length === 0) {
    console.error(`There is no benchmark "${named}".\n\n${HELP}`)
    return 2
  }
  const failed: Array<string> = []
  for (const [name, { minutes, runtime = process.execPath, flags = [] }] of chosen) {
    console.error(`Running ${name}, which in full takes about ${minutes} minutes.`)
    const script = join(import.meta.dirname, `${name}.ts`)
    const { status, error } = spawnSync(runtime, [script, ...flags, ...words], { stdio: "inherit" })
    if (error) console.error(error.message)
    if (status !== 0) failed.push(name)
  }
  if (failed.length > 0) console.error(`Failed, for the reasons above: ${failed.join(", ")}.`)
  return failed.length > 0 ? 1 : 0
}

const words = process.argv.slice(2)
if (words.includes("--help") || words.includes("-h")) console.log(HELP)
else process.exitCode = run(withName(words))
