/** Runs the Python package's `pytest` or `lint`, in the engine's private environment with the pinned tools beside it. */
import { spawnSync } from "node:child_process"
import { delimiter, dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import { Progress, report } from "../core/progress.ts"
import { packageRoot } from "../providers/host/package-root.ts"
import { enginePython, privatePython, pythonPackage } from "../providers/host/python.ts"
import { runOnHost } from "../providers/host/spawn.ts"
import { openTerminal } from "../runtimes/cli/terminal.ts"
import { platform } from "../runtimes/platform.ts"

const setUp = Effect.gen(function* () {
  yield* report({ type: "phase", name: "checking Python" })
  const tools = yield* privatePython("requirements-dev.txt", "pytest, ruff, mypy and uv")
  const packages = yield* runOnHost([tools, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"])
  return { python: yield* enginePython, ruff: join(dirname(tools), "ruff"), packages: packages.stdout.trim() }
})

const { python, ruff, packages } = await Effect.runPromise(
  Effect.flatMap(openTerminal, ({ onProgress }) => Effect.provideService(setUp, Progress, onProgress)).pipe(
    Effect.scoped,
    Effect.provide(platform),
  ),
)

const tests = join(packageRoot, "test", "providers", "python")
const bench = join(packageRoot, "bench")
const linted = [".", join(packageRoot, "test"), bench]
const [job = "", ...rest] = process.argv.slice(2)
const jobs: Record<string, Array<Array<string>>> = {
  setup: [],
  pytest: [[python, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests, ...rest]],
  lint: [
    [ruff, "check", "--config", "pyproject.toml", ...linted],
    [ruff, "format", "--check", "--config", "pyproject.toml", ...linted],
    [python, "-m", "mypy", "tiltyard", bench],
  ],
}
const commands = jobs[job]
if (!commands) throw new Error(`Give one of: ${Object.keys(jobs).join(", ")}.`)

const env = { ...process.env, PYTHONPATH: [pythonPackage, packages].join(delimiter) }
for (const [program = "", ...args] of commands) {
  const { status } = spawnSync(program, args, { cwd: pythonPackage, env, stdio: "inherit" })
  if (status !== 0) process.exit(status ?? 1)
}
