/** Our Python programs. Each travels whole in its command line, so that an image needs nothing of ours. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as z from "zod"
import { pythonPackage } from "../../providers/host/python.ts"

/** The option that names the Python to run one on. */
export const Interpreter = z.string().min(1).default("python3")

/** For a module such as `tiltyard.tools.states`. */
export const moduleSource = (module: string): string =>
  readFileSync(join(pythonPackage, `${module.replaceAll(".", "/")}.py`), "utf8")

/** The one way in which a program's modules import each other. */
const OWN_IMPORT = /^from (tiltyard[\w.]+) import /gm

/** The sources of a module and of all that it imports, each after those that it needs. */
function withImports(module: string, sources = new Map<string, string>()): Map<string, string> {
  if (sources.has(module)) return sources
  const source = moduleSource(module)
  for (const [, imported = ""] of source.matchAll(OWN_IMPORT)) withImports(imported, sources)
  return sources.set(module, source)
}

const known = new Map<string, ReadonlyArray<string>>()

/** The words after `python` that run a module's `main`, by `loader.py`. Each module may have 32,000 characters. */
export function programWords(module: string): ReadonlyArray<string> {
  let words = known.get(module)
  if (!words) {
    const sources = withImports(module)
    words = ["-c", moduleSource("tiltyard.tools.loader"), [...sources.keys()].join(" "), ...sources.values()]
    known.set(module, words)
  }
  return words
}
