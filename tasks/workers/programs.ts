/**
 * Our Python programs. Each travels whole in its command line, so that an image needs nothing of ours. Its modules are
 * joined into one text, which also leaves none for the agent's code to import. So they import each other only as
 * `from tiltyard.… import name`, and no two give a name different meanings.
 */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as z from "zod"
import { pythonPackage } from "../../providers/host/python.ts"

/** The option that names the Python to run one on. */
export const Interpreter = z.string().min(1).default("python3")

/** For a module such as `tiltyard.tools.states`. */
export const moduleSource = (module: string): string =>
  readFileSync(join(pythonPackage, `${module.replaceAll(".", "/")}.py`), "utf8")

const IMPORT = /^(?:from [\w.]+ )?import (?:\([^)]*\)|.*)$/gm
const OWN_IMPORT = /^from (tiltyard[\w.]+) import /gm

/** The work folder's modules are the agent's. */
const PRELUDE = `from __future__ import annotations
import sys
if "" in sys.path:
    sys.path.remove("")`

/** The sources of a module and of all that it imports, each after those that it needs. */
function withImports(module: string, sources = new Map<string, string>()): Map<string, string> {
  if (sources.has(module)) return sources
  const source = moduleSource(module)
  for (const [, imported = ""] of source.matchAll(OWN_IMPORT)) withImports(imported, sources)
  return sources.set(module, source)
}

/** With the imports first, our functions lie together in memory, and a fork that calls them copies fewer pages. */
function joined(module: string): string {
  const text = [...withImports(module).values()].join("\n")
  const imports = new Set(text.match(IMPORT)?.filter((line) => !/^from (tiltyard|__future__)/.test(line)))
  return [`# ${module}`, PRELUDE, ...imports, text.replace(IMPORT, ""), "sys.exit(main())\n"].join("\n")
}

const programs = new Map<string, string>()

/** The words after `python` that run a module's `main`. A sandbox takes a word of up to 32,000 characters. */
export function programWords(module: string): [string, string] {
  const program = programs.get(module) ?? joined(module)
  programs.set(module, program)
  return ["-c", program]
}
