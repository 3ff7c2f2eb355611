/** A Python with an outside package in it. It borrows PyTorch from the engine's environment, which spares gigabytes. */
import { readFileSync, writeFileSync } from "node:fs"
import { basename, join } from "node:path"
import * as Effect from "effect/Effect"
import { installOnce, installStep } from "../../providers/host/installs.ts"
import { packageRoot } from "../../providers/host/package-root.ts"
import { enginePython } from "../../providers/host/python.ts"
import { runOnHost } from "../../providers/host/spawn.ts"
import { platform } from "../../runtimes/platform.ts"

export const REQUIREMENTS = join(packageRoot, "test/requirements")

const packagesOf = (python: string) =>
  Effect.map(runOnHost([python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]), ({ stdout }) =>
    stdout.trim(),
  )

/** The interpreter that has exactly the packages of `test/requirements/NAME.txt` in front of the engine's own. */
export const pythonWith = (name: string) =>
  Effect.gen(function* () {
    const [base, file] = [yield* enginePython, join(REQUIREMENTS, `${name}.txt`)]
    const install = { kind: `python-${basename(name)}`, recipe: [base, readFileSync(file, "utf8")], what: name }
    const folder = yield* installOnce(
      install,
      Effect.fnUntraced(function* (folder) {
        const python = join(folder, "bin/python")
        yield* installStep([base, "-m", "venv", "--without-pip", folder])
        yield* installStep([base, "-m", "pip", "--python", python, "install", "--no-deps", "--no-compile", "-r", file])
        writeFileSync(join(yield* packagesOf(python), "engine.pth"), yield* packagesOf(base))
      }),
    )
    return join(folder, "bin/python")
  }).pipe(Effect.provide(platform), Effect.runPromise)
