/** Images for Apptainer, each unpacked into a folder, which starts faster than a .sif and needs no FUSE. */
import { readFileSync, statSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type * as Scope from "effect/Scope"
import * as z from "zod"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { installStep } from "../../host/installs.ts"
import { bytesIn, removeFolder, runOnHost, type Variables } from "../../host/spawn.ts"
import { fromOci, type ImageConfig, OciConfig } from "../containers/container.ts"
import { credentialsFor, registryOf } from "../containers/credentials.ts"
import { baseImages } from "../containers/dockerfile.ts"
import { type Build, type ImageSource, readBuild } from "../containers/image-source.ts"
import { makeImageStore, shareImages } from "../containers/image-store.ts"
import { listTree } from "../containers/trees.ts"
import { attempt } from "../host-paths.ts"
import { onDisk } from "../site.ts"
import { buildDockerfile, type FolderImage } from "./build.ts"
import { refusals } from "./refusals.ts"

type Needs = ChildProcessSpawner | Scope.Scope

const Digest = z.object({ digest: z.string() })

/** Apptainer keeps an image's working folder nowhere but in the blobs that it fetched. */
function configAmong(blobs: string): ImageConfig {
  const read = (file: string): unknown => JSON.parse(readFileSync(join(blobs, file), "utf8"))
  const blob = ({ digest }: z.output<typeof Digest>) => read(join("blobs", ...digest.split(":")))
  const [manifest] = z.object({ manifests: z.tuple([Digest], Digest) }).parse(read("index.json")).manifests
  const { config } = z.object({ config: Digest }).parse(blob(manifest))
  return fromOci(z.object({ config: OciConfig.nullish() }).parse(blob(config)).config ?? {})
}

export function apptainerImages(apptainer: string, mostBytes: number) {
  const store = makeImageStore("apptainer", mostBytes, () => Effect.succeed(true))

  const keep = Effect.fnUntraced(function* (
    recipe: unknown,
    name: string,
    make: (folder: string) => Effect.Effect<ImageConfig, Fault, ChildProcessSpawner>,
  ): Effect.fn.Return<FolderImage, Fault, Needs> {
    const measured = Effect.fnUntraced(function* (folder: string) {
      const config = yield* make(folder)
      return { name, config, bytes: yield* bytesIn(folder) }
    })
    const { folder, config } = yield* store.hold(recipe, name, measured)
    return { root: join(folder, "root"), config }
  })

  /** In a user namespace, every file comes out as the user's own. */
  function unpack(folder: string, source: string, flags: ReadonlyArray<string> = [], login: Variables = {}) {
    const build = [apptainer, "build", "--fix-perms", "--sandbox", ...flags, join(folder, "root"), source]
    const fetched = join(folder, "fetched")
    const env = {
      ...process.env,
      ...login,
      DOCKER_CONFIG: fetched,
      APPTAINER_CACHEDIR: fetched,
      APPTAINER_CONFIGDIR: fetched,
      APPTAINER_TMPDIR: folder,
      APPTAINER_DISABLE_CACHE: undefined,
    }
    return installStep(["unshare", "--map-root-user", ...build], env, "apptainer build")
  }

  const pull = (name: string) =>
    keep(
      name,
      name,
      Effect.fnUntraced(function* (folder) {
        const login = yield* credentialsFor(name)
        const env = login?.password
          ? { APPTAINER_DOCKER_USERNAME: login.username, APPTAINER_DOCKER_PASSWORD: login.password }
          : {}
        const isLoopback = /^(localhost|127\.[\d.]+)(:|$)/.test(registryOf(name))
        yield* unpack(folder, `docker://${name}`, isLoopback ? ["--no-https"] : [], env)
        const config = yield* onDisk("its settings cannot be read", () =>
          configAmong(join(folder, "fetched", "cache", "blob")),
        )
        return yield* Effect.as(removeFolder(join(folder, "fetched")), config)
      }),
    )

  const fromSif = Effect.fnUntraced(function* (file: string) {
    const { size, mtimeMs } = yield* onDisk(`${file} cannot be read`, () => statSync(file))
    return yield* keep(
      [file, size, mtimeMs],
      file,
      Effect.fnUntraced(function* (folder) {
        yield* unpack(folder, file)
        const listing = yield* runOnHost([apptainer, "sif", "list", file])
        const parts = yield* Effect.forEach(listing.stdout.match(/^\d+(?=.*JSON)/gm) ?? [], (id) =>
          runOnHost([apptainer, "sif", "dump", id, file]),
        )
        const configs = parts.flatMap(({ stdout }) => attempt(() => OciConfig.parse(JSON.parse(stdout))) ?? [])
        // A definition file may have changed the variables since, and Apptainer sets them itself.
        return { ...fromOci(Object.assign({}, ...configs)), env: {} }
      }),
    )
  })

  /** A sandbox can write only over files that are the user's own, so any other folder is copied. */
  const fromFolder = Effect.fnUntraced(function* (root: string) {
    const { entries } = yield* listTree(root)
    if (entries.every(({ isOurs }) => isOurs)) return { root, config: fromOci({}) }
    const copy = (folder: string) =>
      installStep(["cp", "-RP", "--preserve=mode,timestamps,links", `${root}/.`, join(folder, "root")])
    return yield* keep(entries, root, (folder) => Effect.as(copy(folder), fromOci({})))
  })

  const build = Effect.fnUntraced(function* (source: Build) {
    const read = yield* readBuild(source)
    const refused = refusals(source.name)
    if (refused.length > 0) return yield* environmentFault(refused.join("\n"))
    return yield* keep(
      read.recipe,
      `of ${source.name}`,
      Effect.fnUntraced(function* (folder) {
        const names = baseImages(read.instructions, source.args)
        const bases = yield* Effect.forEach(names, (name) => Effect.map(pull(name), (image) => [name, image] as const))
        return yield* buildDockerfile(apptainer, source, read, new Map(bases), folder)
      }, Effect.scoped),
    )
  })

  return shareImages((source: ImageSource): Effect.Effect<FolderImage, Fault, Needs> => {
    if (source.kind === "dockerfile") return build(source)
    if (source.kind === "folder") return fromFolder(source.name)
    return source.kind === "sif" ? fromSif(source.name) : pull(source.name)
  })
}
