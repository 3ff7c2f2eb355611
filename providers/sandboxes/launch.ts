/** Works out what a command means on this machine: the program to start, its variables, and the files that it reads. */
import { readFileSync } from "node:fs"
import { delimiter, dirname, isAbsolute, join, resolve } from "node:path"
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import type { Command } from "../../core/environment/sandbox.ts"
import { environmentFault } from "../../core/errors.ts"
import { ancestors, canRun, exists, isFolder, isTooWide, isWithin, SCRIPT, userIn } from "./host-paths.ts"
import { withoutRunner } from "./package-runners.ts"
import { findProgram } from "./programs.ts"

export interface Launch {
  readonly argv: ReadonlyArray<string>
  readonly env: Readonly<Record<string, string>>
  /** Folders for the front of its PATH. */
  readonly searches: ReadonlyArray<string>
  /** Host paths that it needs. */
  readonly needs: ReadonlyArray<string>
  /** Host paths that its own words name, which it sees even if they are hidden from others. */
  readonly named: ReadonlyArray<string>
  /** Who it is to be, in place of root. */
  readonly uid?: string | undefined
  readonly nests?: boolean | undefined
}

export interface Place {
  readonly taskFolder: string
  /** The work folder, as the host sees it and as the command does. */
  readonly work: string
  readonly workdir: string
}

const PROJECT_FILES = ["package.json", "pyproject.toml"]

/** `always` names the programs that every command finds as the host does, such as from inside a shell. */
export const makeLauncher = Effect.fnUntraced(function* (always: ReadonlyArray<string>) {
  const programs = yield* Cache.make({ capacity: 1024, lookup: (name: string) => findProgram(name) })
  const find = (name: string) => Cache.get(programs, name)

  return Effect.fnUntraced(function* ({ argv, env, author, user, nests }: Command, place: Place) {
    const words = author === "server" ? yield* withoutRunner(besideTask(argv, place), place.taskFolder) : argv
    const [first = "", ...args] = words
    const inWork = (path: string) => isWithin(path, place.workdir)
    // What lies in the work folder is the agent's to break. Only a program of the host's can be missing.
    const onHost = author && (isAbsolute(first) ? !inWork(first) : !first.includes("/"))
    const program = onHost ? yield* find(first) : undefined
    if (onHost && !program) return yield* environmentFault(`${first}: not found on this machine.`)
    if (program && !canRun(program.path)) return yield* environmentFault(`${first} is not executable. Try chmod +x.`)
    const asOther = user !== undefined && process.getuid?.() === 0
    const uid = asOther ? userIn(readFileSync("/etc/passwd", "utf8"), user)?.uid : undefined
    if (asOther && !uid) return yield* environmentFault(`There is no user "${user}" on this machine.`)

    const mayName = (path: string) =>
      author === "server" ? !isTooWide(path) : author === "task" && path.startsWith(`${place.taskFolder}/`)
    const named = [...words, ...Object.values(env ?? {}).flatMap((value) => value.split(delimiter))]
      .map((word) => word.replace(/^--?[\w-]+=/, ""))
      .filter((word) => isAbsolute(word) && exists(word))
      .map((path) => resolve(path))
      .filter((path) => !inWork(path) && mayName(path))
    const projects = named.filter((path) => SCRIPT.test(path)).flatMap(projectOf)
    const pythons = [...named, ...projects].map((path) => join(path, ".venv", "bin", "python")).filter(exists)
    const others = yield* Effect.forEach([...always, ...pythons], find)
    const found = [program, ...others].filter((each) => each !== undefined)
    return {
      argv: [program?.path ?? first, ...args],
      env: Object.assign({}, ...found.map((each) => each.env), env),
      searches: inHostOrder(found.flatMap((each) => each.searches)),
      needs: [...found.flatMap((each) => each.needs), ...named, ...projects],
      named,
      uid,
      nests,
    } satisfies Launch
  })
})

/** A server's program or script may lie beside the task file. Its data may not: episodes would share it. */
function besideTask(argv: ReadonlyArray<string>, { taskFolder, work }: Place): Array<string> {
  return argv.map((word, index) => {
    const isCode = index === 0 ? word.includes("/") : SCRIPT.test(word)
    const path = resolve(taskFolder, word)
    return isCode && !exists(resolve(work, word)) && exists(path) && !isFolder(path) ? path : word
  })
}

/** What a script may import: its project or else its folder, and the packages above it. */
function projectOf(script: string): Array<string> {
  const folders = ancestors(script)
  const narrow = folders.filter((folder) => !isTooWide(folder))
  const project = narrow.find((folder) => PROJECT_FILES.some((name) => exists(join(folder, name))))
  const own = project ?? narrow.find((folder) => folder === dirname(script))
  return [...(own ? [own] : []), ...folders.map((folder) => join(folder, "node_modules")).filter(exists)]
}

/** A folder that the host's PATH lacks was chosen by a shim or a script, and goes first. */
function inHostOrder(folders: ReadonlyArray<string>): Array<string> {
  const host = (process.env.PATH ?? "").split(delimiter)
  return [...new Set(folders)].sort((a, b) => host.indexOf(a) - host.indexOf(b))
}
