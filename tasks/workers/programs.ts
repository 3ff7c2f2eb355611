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

const OWN_IMPORT = /^from (tiltyard[\w.]+) import (?:\([^)]*\)|.*)$/gm
const FUTURE = "from __future__ import annotations"

/** The work folder's modules are the agent's. */
const PRELUDE = `${FUTURE}
import sys
if "" in sys.path:
    sys.path.remove("")`

/** The texts of a module and of all that it imports, each after those that it needs. */
function withImports(module: string, texts = new Map<string, string>()): Map<string, string> {
  if (texts.has(module)) return texts
  const source = moduleSource(module)
  for (const [, imported = ""] of source.matchAll(OWN_IMPORT)) withImports(imported, texts)
  return texts.set(module, source.replace(OWN_IMPORT, "").replace(FUTURE, ""))
}

const programs = new Map<string, string>()

/** The words after `python` that run a module's `main`. A sandbox takes a word of up to 32,000 characters. */
export function programWords(module: string): [string, string] {
  const program =
    programs.get(module) ?? [`# ${module}`, PRELUDE, ...withImports(module).values(), "sys.exit(main())\n"].join("\n")
  programs.set(module, program)
  return ["-c", program]
}
