/** What the providers that run on this machine share: a folder a sandbox, and a process group a command. */
import { mkdirSync, mkdtempSync, rmSync } from "node:fs"
import { delimiter, join } from "node:path"
import * as Effect from "effect/Effect"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { describeExit, runCommand } from "../../core/environment/command.ts"
import { FilesRefused, type Sandbox, Sandboxes, type SandboxRequest } from "../../core/environment/sandbox.ts"
import { lastWords } from "../../core/environment/server.ts"
import { describe, environmentFault, type Fault } from "../../core/errors.ts"
import { type HostProcess, spawn } from "../host/spawn.ts"
import { copyIn, writeOnHost } from "./files.ts"
import { clearAway, MARKER, startJanitor } from "./janitor.ts"
import { type Launch, makeLauncher } from "./launch.ts"
import { startMemoryWatch } from "./memory.ts"

export interface Folders {
  readonly work: string
  readonly home: string
  readonly tmp: string
}

/** How one sandbox's commands are set apart from the host. */
export interface Walls {
  /** The sandbox's folders, as its commands see them. */
  readonly inside: Folders
  /** The end of every command's PATH. */
  readonly path: string
  /** The words that go before a command. */
  enter(launch: Launch): ReadonlyArray<string>
  readonly check: Effect.Effect<void, Fault>
}

export interface HostProvider {
  readonly kind: string
  readonly confines: boolean
  /** Programs that every command finds as the host does. */
  readonly toolchain: ReadonlyArray<string>
  build(folders: Folders, request: SandboxRequest): Effect.Effect<Walls, Fault, Scope.Scope | ChildProcessSpawner>
}

/**
 * The first byte says that the sandbox let the command in. Whatever fails before it is a fault. Entering the
 * work folder comes after it, since the agent can make that fail.
 */
const PRELUDE = `printf .; cd "$1" || exit 126; shift; exec "$@"`

export const hostSandboxes = Effect.fnUntraced(function* (provider: HostProvider) {
  const onHost = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  const janitor = yield* startJanitor
  const limitMemory = yield* startMemoryWatch
  const prepare = yield* makeLauncher(provider.toolchain)

  const open = Effect.fnUntraced(function* (request: SandboxRequest) {
    if (request.image ?? request.dockerfile)
      return yield* environmentFault(`The ${provider.kind} sandbox runs no images.`)
    const root = yield* Effect.acquireRelease(newFolder(janitor.root, ["work", "home", "tmp"]), (root) =>
      clearAway(root, !provider.confines),
    )
    const folders = { work: join(root, "work"), home: join(root, "home"), tmp: join(root, "tmp") }
    const walls = yield* provider.build(folders, request)
    const { work: workdir, home: HOME, tmp: TMPDIR } = walls.inside
    const countMemory = yield* limitMemory(request.memory)
    let touched = false

    const start = Effect.fnUntraced(function* (launch: Launch) {
      touched = true
      yield* walls.check
      const PATH = [...launch.searches, walls.path].join(delimiter)
      const env = { PATH, HOME, TMPDIR, LANG: "C.UTF-8", ...launch.env, [MARKER]: `${root}/` }
      const prelude = ["/bin/sh", "-c", PRELUDE, "sh", workdir]
      const process = yield* spawn([...walls.enter(launch), ...prelude, ...launch.argv], env)
      yield* janitor.watch(process.pid)
      const passedLimit = yield* countMemory(process.pid)
      return { ...(yield* pastFirstByte(process)), passedLimit }
    })

    const writeFiles: Sandbox["writeFiles"] = Effect.fnUntraced(function* (files, options) {
      if (!touched) {
        touched = true
        return yield* writeOnHost(files, folders.work, request.folder)
      }
      const staged = yield* Effect.acquireRelease(newFolder(root), (folder) =>
        Effect.sync(() => rmSync(folder, { recursive: true, force: true })),
      )
      yield* writeOnHost(files, staged, request.folder)
      const launch = {
        argv: copyIn(staged, options?.clear ?? false),
        env: {},
        searches: [],
        needs: [staged],
        named: [],
      }
      const result = yield* runCommand({ exec: () => onHost(start(launch)) }, launch)
      if (result.code !== 0) return yield* new FilesRefused({ message: `Placing files ${describeExit(result)}` })
    }, Effect.scoped)

    const place = { taskFolder: request.folder, work: folders.work, workdir }
    const exec: Sandbox["exec"] = (command) =>
      command.argv.some((word) => word.includes("\0") || word.length > LONGEST_WORD)
        ? onHost(start(refusal))
        : onHost(Effect.flatMap(prepare(command, place), start))
    return { workdir, exec, writeFiles, check: walls.check } satisfies Sandbox
  })

  return Sandboxes.of({ kind: provider.kind, confines: provider.confines, open: (request) => onHost(open(request)) })
})

/** A model's text may be more than the system takes as an argument. That must fail the command, not the episode. */
const LONGEST_WORD = 32_000

const refusal: Launch = {
  argv: ["/bin/sh", "-c", "echo 'An argument is too long, or holds a NUL.' >&2; exit 126"],
  env: {},
  searches: [],
  needs: [],
  named: [],
}

const newFolder = (parent: string, children: ReadonlyArray<string> = []) =>
  Effect.try({
    try: () => {
      const folder = mkdtempSync(`${parent}/`)
      for (const child of children) mkdirSync(join(folder, child))
      return folder
    },
    catch: (error) => environmentFault(`The sandbox's folder cannot be made: ${describe(error)}`),
  })

const pastFirstByte = Effect.fnUntraced(function* (process: HostProcess) {
  const pull = yield* Stream.toPull(process.stdout)
  const first = yield* Effect.option(pull)
  if (first._tag === "None") {
    return yield* environmentFault(
      `The sandbox did not start a command: it ${yield* Effect.flatten(lastWords(process))}`,
    )
  }
  const [head, ...rest] = first.value
  return {
    ...process,
    stdout: Stream.concat(Stream.make(head.subarray(1), ...rest), Stream.fromPull(Effect.succeed(pull))),
  }
})
