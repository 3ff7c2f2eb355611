/** Builds a Dockerfile with no Docker: each stage is a folder, and each RUN is Apptainer on that folder. */
import { mkdirSync, renameSync, writeFileSync } from "node:fs"
import { join, posix } from "node:path"
import * as Effect from "effect/Effect"
import { describeExit } from "../../../core/environment/command.ts"
import { environmentFault } from "../../../core/errors.ts"
import { installStep } from "../../host/installs.ts"
import { removeFolder, runOnHost } from "../../host/spawn.ts"
import type { ImageConfig } from "../containers/container.ts"
import { expand, type Instruction, jsonWords, pairsOf, stagesOf, wordsOf } from "../containers/dockerfile.ts"
import type { Build, ReadBuild } from "../containers/image-source.ts"
import { listTree } from "../containers/trees.ts"
import { SYSTEM_PATH } from "../holder.ts"
import { exists } from "../host-paths.ts"
import { onDisk } from "../site.ts"
import { copyInto } from "./copy.ts"
import { enter, makeSkeleton } from "./enter.ts"
import { copyEntry, inRoot } from "./root-folder.ts"

export interface FolderImage {
  readonly root: string
  readonly config: ImageConfig
  /** What a later stage's RUN inherits. */
  readonly shell?: ReadonlyArray<string>
}

const PROXIES = /^(https?|no|all|ftp)_proxy$/i
const ONE_USER = "Under Apptainer one user owns every file. Build this image with Docker, and name it as sandbox.image."
const APT_CONFIG = "/etc/.tiltyard-apt.conf"

/** Leaves the image in `folder/root`. `bases` has every image that the Dockerfile names. */
export const buildDockerfile = Effect.fnUntraced(function* (
  apptainer: string,
  { name: file, args }: Build,
  { instructions, tree }: ReadBuild,
  bases: ReadonlyMap<string, FolderImage>,
  folder: string,
) {
  const scratch = join(folder, "scratch")
  const skeleton = join(scratch, "skeleton")
  yield* Effect.addFinalizer(() => Effect.ignore(removeFolder(scratch)))
  yield* onDisk("A build cannot start", () => {
    makeSkeleton(skeleton)
    // There is one user, so apt cannot change to its own.
    writeFileSync(join(scratch, "apt.conf"), 'APT::Sandbox::User "root";\n')
  })
  const { globals, stages } = stagesOf(instructions, args)
  const images = new Map(bases)
  const imageCalled = (name: string) => images.get(name) ?? images.get(name.toLowerCase())
  const proxies = Object.fromEntries(Object.entries({ ...process.env, ...args }).filter(([name]) => PROXIES.test(name)))

  const run = Effect.fnUntraced(function* (
    root: string,
    argv: Array<string>,
    workdir: string,
    variables: Record<string, string | undefined>,
  ) {
    const { entries } = yield* listTree(skeleton)
    const missing = entries.filter(({ path }) => !exists(inRoot(root, path)))
    const binds = [
      [join(scratch, "apt.conf"), APT_CONFIG],
      ["/etc/hosts", "/etc/hosts"],
    ] as const
    yield* onDisk("A RUN cannot start", () => {
      for (const entry of missing) copyEntry(join(skeleton, entry.path), entry, root, entry.path)
      writeFileSync(inRoot(root, APT_CONFIG), "")
    })
    const env = { ...proxies, APT_CONFIG, ...variables }
    const entered = enter({ apptainer, root, settings: scratch, uid: "0", env, binds, backstop: ":" })
    const inWorkdir = ["/bin/sh", "-c", 'cd "$1" && shift && exec "$@"', "sh", workdir || "/"]
    yield* installStep(["unshare", "--map-root-user", ...entered.words, ...inWorkdir, ...argv], entered.env, "it").pipe(
      Effect.mapError((fault) =>
        /chown|ownership/.test(fault.message) ? environmentFault(`${fault.message}\n${ONE_USER}`) : fault,
      ),
    )
  })

  let last: FolderImage | undefined
  for (const [index, stage] of stages.entries()) {
    const root = join(scratch, `stage-${index}`)
    const base = imageCalled(stage.from)
    const copied = yield* runOnHost(base ? ["cp", "-a", "--reflink=auto", `${base.root}/.`, root] : ["mkdir", root])
    if (copied.code !== 0) return yield* environmentFault(`Copying ${stage.from} ${describeExit(copied)}`)
    const env: Record<string, string> = { PATH: SYSTEM_PATH, ...base?.config.env }
    const declared: Record<string, string | undefined> = {}
    let { workdir = "", user = "" } = base?.config ?? {}
    let shell = base?.shell ?? ["/bin/sh", "-c"]

    const obey = Effect.fnUntraced(function* ({ keyword, flags, text }: Instruction) {
      const variables = { ...declared, ...env }
      const absolute = (path: string) => (path.startsWith("/") ? path : posix.join(workdir || "/", path))
      if (keyword === "ARG") {
        for (const [name, value] of pairsOf(text, variables)) declared[name] = args[name] ?? value ?? globals[name]
      } else if (keyword === "ENV") {
        const [, name, rest = ""] = /^([^\s=]+)\s+(.*)/.exec(text) ?? []
        Object.assign(env, name ? { [name]: expand(rest, variables) } : Object.fromEntries(pairsOf(text, variables)))
      } else if (keyword === "WORKDIR") {
        workdir = posix.normalize(absolute(expand(text, variables)))
        yield* onDisk(`${workdir} cannot be made`, () => mkdirSync(inRoot(root, workdir), { recursive: true }))
      } else if (keyword === "USER") {
        // Any other than root has been refused.
        user = ""
      } else if (keyword === "SHELL") {
        shell = jsonWords(text) ?? (yield* environmentFault("it takes a list in JSON."))
      } else if (keyword === "RUN") {
        yield* run(root, jsonWords(text) ?? [...shell, text], workdir, variables)
      } else if (keyword === "COPY" || keyword === "ADD") {
        const sources = jsonWords(text)?.map((word) => expand(word, variables)) ?? wordsOf(text, variables)
        const target = absolute((sources.pop() ?? "").replace(/(^|\/)\.$/, "$1./"))
        const from = flags.from === undefined ? tree : imageCalled(flags.from)?.root
        if (from === undefined || sources.length === 0)
          return yield* environmentFault("it names no source that there is.")
        const mode = flags.chmod === undefined ? undefined : Number.parseInt(flags.chmod, 8)
        yield* copyInto(root, { from, sources, target, mode, unpackIn: keyword === "ADD" ? scratch : undefined })
      }
    })
    for (const instruction of stage.instructions) {
      const { line, keyword } = instruction
      yield* Effect.mapError(obey(instruction), ({ message }) =>
        environmentFault(`${file}:${line}: ${keyword}: ${message}`),
      )
    }
    last = { root, shell, config: { env, workdir, user } }
    images.set(stage.name ?? "", last).set(String(index), last)
  }
  if (!last) return yield* environmentFault(`${file} has no FROM.`)
  const { root, config } = last
  yield* onDisk("A build cannot be kept", () => renameSync(root, join(folder, "root")))
  return config
}, Effect.scoped)
