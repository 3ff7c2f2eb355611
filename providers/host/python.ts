/** The Python that the local engine runs on: a private environment with pinned versions, unless the user names one. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { environmentFault } from "../../core/errors.ts"
import { installOnce, installStep } from "./installs.ts"
import { packageRoot } from "./package-root.ts"
import { runOnHost } from "./spawn.ts"

export const pythonPackage: string = join(packageRoot, "providers", "python")

const CANDIDATES = ["python3", "python3.13", "python3.12", "python3.11", "python"]

const findPython = Effect.gen(function* () {
  for (const python of CANDIDATES) {
    const probe = yield* Effect.option(runOnHost([python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]))
    if (probe._tag === "Some" && probe.value.code === 0) return python
  }
  return yield* environmentFault("The local engine needs Python 3.11 or later on the PATH, or TILTYARD_PYTHON.")
})

/** Gives the interpreter of an environment that holds one of the package's requirement files. */
export const privatePython = Effect.fnUntraced(function* (file: string, what: string) {
  const requirements = join(pythonPackage, file)
  const recipe = readFileSync(requirements, "utf8")
  const folder = yield* installOnce(
    { kind: "python", recipe, what },
    Effect.fnUntraced(function* (folder) {
      yield* installStep([yield* findPython, "-m", "venv", folder])
      const python = join(folder, "bin", "python")
      yield* installStep([python, "-u", "-m", "pip", "install", "--disable-pip-version-check", "-r", requirements])
    }),
  )
  return join(folder, "bin", "python")
})

export const enginePython = Effect.suspend(() =>
  process.env.TILTYARD_PYTHON
    ? Effect.succeed(process.env.TILTYARD_PYTHON)
    : privatePython("requirements.txt", "PyTorch, transformers and peft (some minutes)"),
)
