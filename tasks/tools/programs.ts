/** The Python programs behind tools. Each is one file on the standard library, so that an image needs nothing of ours. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { packageRoot } from "../../providers/host/package-root.ts"

const sources = new Map<string, string>()

export const programPath = (name: string): string => join(packageRoot, "providers/python/tiltyard/tools", `${name}.py`)

/** The words that run it where this machine's files cannot be seen. Its source may have 32,000 characters. */
export function programWords(python: string, name: string): Array<string> {
  const source = sources.get(name) ?? readFileSync(programPath(name), "utf8")
  sources.set(name, source)
  return [python, "-c", source]
}
