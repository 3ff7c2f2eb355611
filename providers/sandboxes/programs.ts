/**
 * Finds a program as the host would, and all that it needs to run with another home folder and nothing else in
 * sight: its version manager's choice, its interpreter, its virtual environment, its packages.
 */
import { closeSync, openSync, readSync } from "node:fs"
import { homedir } from "node:os"
import { basename, dirname, join } from "node:path"
import * as Effect from "effect/Effect"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as z from "zod"
import { runOnHost, type Variables } from "../host/spawn.ts"
import { ancestors, exists, isTooWide, linkTarget, realPath, which } from "./host-paths.ts"

export interface Program {
  readonly path: string
  /** Files and folders of the host that it reads. */
  readonly needs: ReadonlyArray<string>
  /** Folders for its PATH, so that it finds the same interpreter. */
  readonly searches: ReadonlyArray<string>
  readonly env: Readonly<Record<string, string>>
}

const PYTHON_PATHS = `
import json, os, site, sys
editable = [path for name, finder in list(sys.modules.items()) if name.startswith("__editable__")
            for path in getattr(finder, "MAPPING", {}).values()]
user = site.ENABLE_USER_SITE and os.path.isdir(site.USER_SITE)
print(json.dumps({"needs": [sys.prefix, sys.base_prefix, *sys.path, *editable],
                  "env": {"PYTHONUSERBASE": site.USER_BASE} if user else {}}))`

const PythonPaths = z.object({ needs: z.array(z.string()), env: z.record(z.string(), z.string()) })

const ask = (argv: ReadonlyArray<string>, env?: Variables) =>
  runOnHost(argv, env).pipe(
    Effect.timeout("30 seconds"),
    Effect.map(({ code, stdout }) => (code === 0 ? stdout.trim().split("\n").at(-1) : undefined)),
    Effect.orElseSucceed(() => undefined),
  )

/** `name` is a bare name or an absolute path. */
export const findProgram = Effect.fnUntraced(function* (
  name: string,
  depth = 0,
): Effect.fn.Return<Program | undefined, never, ChildProcessSpawner> {
  const found = name.startsWith("/") ? name : which(name)
  if (found === undefined || !exists(found) || depth > 4) return undefined
  const path = yield* pastShim(found)
  const hops = [path]
  for (let next = linkTarget(path); next && hops.length < 16; next = linkTarget(next)) hops.push(next)
  const roots = [...hops, realPath(path)].flatMap(installation)

  const isPython = /^python[\d.]*$/.test(basename(path))
  const paths = isPython ? yield* ask([path, "-c", PYTHON_PATHS], { HOME: homedir() }) : undefined
  const python = paths ? PythonPaths.parse(JSON.parse(paths)) : undefined
  // A virtual environment's scripts may start with `#!/bin/sh`, and only then find their Python.
  const environment = isPython ? undefined : roots.find((root) => exists(join(root, "pyvenv.cfg")))
  const runner = environment ? join(environment, "bin", "python") : interpreterOf(path)
  const interpreter = runner ? yield* findProgram(runner, depth + 1) : undefined

  return {
    path,
    needs: [...roots, ...(python?.needs.filter(Boolean) ?? []), ...(interpreter?.needs ?? [])],
    searches: [...(interpreter?.searches ?? []), dirname(path)],
    env: { ...interpreter?.env, ...python?.env },
  }
})

/** The shims of pyenv, asdf, mise and Volta choose a version by reading the home folder, so the choice is made here. */
const pastShim = Effect.fnUntraced(function* (path: string) {
  const folder = dirname(path)
  const home = dirname(folder)
  const manager = basename(home).replace(/^\./, "")
  if (basename(folder) !== "shims" && manager !== "volta") return path
  const tool = which(manager, `${home}/bin:${home}/libexec:${process.env.PATH}`)
  const chosen = tool && (yield* ask([tool, "which", basename(path)]))
  return chosen && exists(chosen) ? chosen : path
})

/** The installed tree that a file belongs to, or the file alone. */
function installation(file: string): Array<string> {
  const packages = ancestors(file).filter((folder) => basename(folder) === "node_modules")
  if (packages.length > 0) return packages
  const prefix = dirname(dirname(file))
  const isPrefix = basename(dirname(file)) === "bin" && exists(join(prefix, "lib")) && !isTooWide(prefix)
  return [isPrefix ? prefix : file]
}

function interpreterOf(script: string): string | undefined {
  const start = new Uint8Array(512)
  try {
    const file = openSync(script, "r")
    readSync(file, start)
    closeSync(file)
  } catch {
    return undefined
  }
  const [program, ...args] = /^#![ \t]*(.+)/.exec(new TextDecoder().decode(start))?.[1]?.split(/\s+/) ?? []
  return program && basename(program) === "env" ? args.find((word) => !/^-|=/.test(word)) : program
}
