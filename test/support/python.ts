import { execFileSync } from "node:child_process"
import { delimiter, join } from "node:path"
import { enginePython } from "../../providers/host/python.ts"
import { onPlatform } from "./machine.ts"

export const SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

/** On `PYTHONPATH`, it makes a test's own Python start sooner. */
export const SELDOM_COLLECTING = join(import.meta.dirname, "seldom-collecting")

export const quickToStart = () => ({
  ...process.env,
  PYTHONPATH: [SELDOM_COLLECTING, process.env.PYTHONPATH].filter(Boolean).join(delimiter),
})

/** Runs `code` beside transformers, with `given` set, and returns what it assigns to `result`. */
export async function askPython(code, given) {
  const script = `import json, sys\ngiven = json.load(sys.stdin)\n${code}\nprint(json.dumps(result))`
  const options = {
    input: JSON.stringify(given),
    env: quickToStart(),
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: 2 ** 28,
  }
  return JSON.parse(
    execFileSync(await onPlatform(enginePython), ["-c", script], options)
      .trim()
      .split("\n")
      .at(-1),
  )
}
