/** Gets an image onto one daemon. One that the daemon already had is the user's, and is never evicted. */
import * as Effect from "effect/Effect"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as z from "zod"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { report } from "../../../core/progress.ts"
import { digestOf } from "../../host/installs.ts"
import { linesOf } from "../../host/spawn.ts"
import { fromOci, OciConfig } from "../containers/container.ts"
import { credentialsFor } from "../containers/credentials.ts"
import { baseImages } from "../containers/dockerfile.ts"
import { type Build, type ImageSource, readBuild } from "../containers/image-source.ts"
import { makeImageStore, type StoredImage, shareImages } from "../containers/image-store.ts"
import { listTree, pathsIn, tarOf } from "../containers/trees.ts"
import type { Call, DockerApi } from "./api.ts"

const Inspected = z.object({ Id: z.string(), Size: z.number(), Config: OciConfig.nullish() })
const News = z.object({ error: z.string().optional(), stream: z.string().optional(), status: z.string().optional() })

type Getting = Effect.Effect<StoredImage, Fault, ChildProcessSpawner | Scope.Scope>

export function dockerImages(api: DockerApi, mostBytes: number) {
  const store = makeImageStore(`docker-${digestOf(api.address).slice(0, 6)}`, mostBytes, ({ name }) =>
    Effect.isSuccess(api.send(`DELETE /images/${encodeURI(name)}`, { allow: [404] })),
  )

  const inspect = Effect.fnUntraced(function* (name: string) {
    const { status, text } = yield* api.send(`GET /images/${encodeURI(name)}/json`, { allow: [404] })
    if (status === 404) return undefined
    const { Id, Size, Config } = yield* api.parse(Inspected, text)
    return { id: Id, name, bytes: Size, config: fromOci(Config ?? {}) }
  })

  /** A pull or a build answers 200, and tells of its failure among its lines of news. */
  const follow = Effect.fnUntraced(
    function* (route: string, call: Call) {
      const last: Array<string> = []
      const { body } = yield* api.stream(route, call)
      yield* Stream.runForEach(linesOf(body), (line) =>
        Effect.flatMap(api.parse(News, line), ({ error, stream, status }) => {
          if (error) return environmentFault([error, ...last].join("\n"))
          if (stream?.trim() && last.push(stream.trim()) > 15) last.shift()
          return report({ type: "detail", text: (stream ?? status ?? "").trim() })
        }),
      )
    },
    Effect.scoped,
    Effect.ensuring(report({ type: "detail", text: "" })),
  )

  const keep = Effect.fnUntraced(function* <R>(
    recipe: unknown,
    what: string,
    name: string,
    make: Effect.Effect<unknown, Fault, R>,
  ) {
    if (store.has(recipe) && !(yield* inspect(name))) yield* store.disown(recipe)
    const made = Effect.flatMap(Effect.andThen(make, inspect(name)), (image) =>
      image ? Effect.succeed(image) : api.failed(`${name} is missing`),
    )
    return yield* store.hold(recipe, what, () => made)
  })

  const usersOwn = (name: string) => (store.has(name) ? Effect.succeed(undefined) : inspect(name))

  const pull = Effect.fnUntraced(function* (
    name: string,
  ): Effect.fn.Return<StoredImage, Fault, Effect.Services<Getting>> {
    const fetched = Effect.flatMap(credentialsFor(name), (credentials) => {
      // The daemon wants the padding, which Node's base64url leaves out.
      const auth = Buffer.from(JSON.stringify(credentials ?? {}))
        .toString("base64")
        .replaceAll("+", "-")
        .replaceAll("/", "_")
      // With no tag, the daemon would pull every one.
      const fromImage = /[:@][^/]*$/.test(name) ? name : `${name}:latest`
      return follow("POST /images/create", { query: { fromImage }, headers: { "x-registry-auth": auth } })
    })
    return (yield* usersOwn(name)) ?? (yield* keep(name, name, name, fetched))
  })

  const importFolder = Effect.fnUntraced(function* (folder: string) {
    const tree = yield* listTree(folder)
    const tag = digestOf(tree.entries)
    const tar = tarOf(folder, pathsIn(tree), true)
    const imported = follow("POST /images/create", { query: { fromSrc: "-", repo: `tiltyard:${tag}` }, tar })
    return yield* keep(tag, folder, `tiltyard:${tag}`, imported)
  })

  const build = Effect.fnUntraced(function* (source: Build) {
    const { file, tree, instructions, recipe } = yield* readBuild(source)
    const bases = baseImages(instructions, source.args)
    // A build is stale once one of the user's own images under it has changed.
    const local = yield* Effect.forEach(bases, (name) => Effect.map(usersOwn(name), (image) => image?.id))
    const tag = digestOf([recipe, local])
    const query = { t: `tiltyard:${tag}`, dockerfile: file, buildargs: JSON.stringify(source.args), forcerm: "1" }
    const built = follow("POST /build", { query, tar: tarOf(tree.folder, pathsIn(tree)) })
    const onItsBases = Effect.scoped(Effect.andThen(Effect.forEach(bases, pull), built))
    return yield* keep(tag, `of ${source.name}`, query.t, onItsBases)
  })

  return shareImages((source: ImageSource): Getting => {
    if (source.kind === "dockerfile") return build(source)
    if (source.kind === "sif") return environmentFault(`Docker cannot run ${source.name}. Use --sandbox apptainer.`)
    return source.kind === "folder" ? importFolder(source.name) : pull(source.name)
  })
}
