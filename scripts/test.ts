/**
 * Runs the quick tests in four lanes at once, since many of them wait more than they compute. Those that may use
 * containers count what is left on the machine, so they stay in one lane, and the clusters in another. A lane with
 * nothing of its own left takes the next free part.
 */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { stripVTControlCharacters } from "node:util"
import { CLUSTERS, FREE_PARTS } from "./test-parts.ts"

const VITEST = ["vitest", "run", "--project", "quick", "--passWithNoTests", ...process.argv.slice(2)]
const WITHIN = [process.execPath, "test/support/clusters/within.ts"]
const PYTEST = [process.execPath, "scripts/python.ts", "pytest"]

const scratch = mkdtempSync(join(tmpdir(), "y"))
// Hundreds of processes load the same code, and only the first need compile it.
const compiledOnce = { NODE_COMPILE_CACHE: join(scratch, "node"), PYTHONDONTWRITEBYTECODE: undefined }
const results: Array<{ part: string; passed: boolean; seconds: number; output: Array<string> }> = []

async function runEach(parts: Array<string>, variables: NodeJS.ProcessEnv): Promise<void> {
  for (let part = parts.shift(); part; part = parts.shift()) {
    const [program = "", ...args] =
      part === "python" ? PYTEST : [...(CLUSTERS.includes(part) ? [...WITHIN, part] : []), ...VITEST]
    const env = { ...process.env, ...compiledOnce, ...variables, OMP_NUM_THREADS: "1", TEST_PART: part }
    const [child, began] = [spawn(program, args, { env, stdio: ["ignore", "pipe", "pipe"] }), performance.now()]
    const output: Array<string> = []
    for (const input of [child.stdout, child.stderr])
      createInterface({ input })
        .on("line", console.log)
        .on("line", (line) => output.push(stripVTControlCharacters(line)))
    const [code] = await once(child, "close")
    results.push({ part, passed: code === 0, seconds: Math.round((performance.now() - began) / 1000), output })
  }
}

const free = [...Object.keys(FREE_PARTS), "python"]

async function lane(own: Array<string>): Promise<void> {
  await runEach(own, {})
  // A run clears away what killed runs left in its temporary folder, which a test in another lane may be looking for.
  const TMPDIR = mkdtempSync(join(tmpdir(), "y"))
  await runEach(free, { TMPDIR })
  rmSync(TMPDIR, { recursive: true, force: true })
}

/** The lanes' lines are mixed, and a CI may keep only a log's end. So a failure is told again there. */
function failuresIn(output: ReadonlyArray<string>): Array<string> {
  const said = output.filter((line) => line.trim() && !/^ *[✓↓] /.test(line))
  const details = said.findIndex((line) => /⎯ (Failed|Unhandled) |= (FAILURES|ERRORS) =/.test(line))
  const names = said.filter((line) => /^ ?FAIL(ED)? /.test(line))
  return [...(details < 0 ? said.slice(-40) : said.slice(details, details + 60)), ...names]
}

await Promise.all([["sandboxes", "rest"], [...CLUSTERS], [], []].map(lane))
rmSync(scratch, { recursive: true, force: true })
for (const { part, output } of results.filter(({ passed }) => !passed))
  console.log([`\nWhat failed in ${part}:`, ...failuresIn(output)].join("\n"))
for (const { part, passed, seconds } of results) console.log(`${part}: ${passed ? "passed" : "FAILED"} in ${seconds} s`)
process.exitCode = results.every(({ passed }) => passed) ? 0 : 1
