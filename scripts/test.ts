/** Runs the quick tests in two lanes at once. The tests of sandboxes share a Docker daemon, so they stay in one. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"

const VITEST = ["vitest", "run", "--project", "quick", "--passWithNoTests", ...process.argv.slice(2)]
const PYTEST = [process.execPath, "scripts/python.ts", "pytest"]

async function lane(name: string, commands: Array<Array<string>>, variables: NodeJS.ProcessEnv): Promise<boolean> {
  const env = { ...process.env, ...variables, TEST_LANE: name }
  let passed = true
  for (const [program = "", ...args] of commands) {
    const child = spawn(program, args, { env, stdio: ["ignore", "pipe", "pipe"] })
    for (const input of [child.stdout, child.stderr]) createInterface({ input }).on("line", console.log)
    const [code] = await once(child, "close")
    passed &&= code === 0
  }
  return passed
}

// A run clears away what killed runs left in its temporary folder, which a test in the other lane may be looking for.
const own = mkdtempSync(join(tmpdir(), "y"))
const [sandboxes, models] = await Promise.all([
  // PyTorch's threads would otherwise spin on the core that the other lane is using.
  lane("sandboxes", [VITEST], { OMP_WAIT_POLICY: "PASSIVE" }),
  lane("models", [VITEST, PYTEST], { OMP_NUM_THREADS: "1", TMPDIR: own }),
])
rmSync(own, { recursive: true, force: true })
console.log(
  `Sandboxes and runs: ${sandboxes ? "passed" : "FAILED"}. Models and trainers: ${models ? "passed" : "FAILED"}.`,
)
process.exitCode = sandboxes && models ? 0 : 1
