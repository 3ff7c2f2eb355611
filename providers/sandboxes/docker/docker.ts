/** Containers through the Engine API, spread over one daemon or several. */
import { posix } from "node:path"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as z from "zod"
import type { SandboxRequest } from "../../../core/environment/sandbox.ts"
import { environmentFault } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import type { FirstContainer } from "../containers/container.ts"
import { type ContainerSettings, containerSandboxes } from "../containers/container-sandboxes.ts"
import type { ImageSource } from "../containers/image-source.ts"
import { asRoot } from "../containers/shell.ts"
import { startJanitor } from "../janitor.ts"
import { makeDockerApi } from "./api.ts"
import { clearDeadContainers, startContainer } from "./container.ts"
import { daemonAddresses } from "./daemons.ts"
import { dockerImages } from "./images.ts"

const Info = z.object({
  MemoryLimit: z.boolean(),
  PidsLimit: z.boolean().default(false),
  CpuCfsQuota: z.boolean().default(false),
})

const NO_SUCH_PATH = /could not find the file|no such file|not a directory|too many links/i

/** A daemon that failed to start a container is the last choice for this long. */
const SHUN_MILLIS = 30_000

/** Names what it removed. A daemon that cannot be reached has nothing that could be. */
export const clearDocker = Effect.suspend(() =>
  Effect.forEach(daemonAddresses(), (address) =>
    Effect.flatMap(makeDockerApi(address), clearDeadContainers).pipe(
      Effect.map((ids) => ids.map((id) => `the container ${id} at ${address}`)),
      Effect.catch(({ message }) => Effect.as(process.env.DOCKER_HOST ? notify(message) : Effect.void, [])),
      Effect.scoped,
    ),
  ),
).pipe(Effect.map((lists) => lists.flat()))

const reach = Effect.fnUntraced(function* (address: string, imageCache: number) {
  const api = yield* makeDockerApi(address)
  const info = yield* Effect.timeoutOrElse(api.ask("GET /info", Info), {
    duration: "20 seconds",
    orElse: () => api.failed("no answer"),
  })
  yield* clearDeadContainers(api)
  return { api, info, images: yield* dockerImages(api, imageCache), load: 0, shunnedUntil: 0 }
})

type Daemon = Effect.Success<ReturnType<typeof reach>>

const openOn = Effect.fnUntraced(function* ({ api, images }: Daemon, source: ImageSource, request: SandboxRequest) {
  const image = yield* images.get(source)
  const first = yield* startContainer(api, image, request, request.network ? "bridge" : "none").pipe(
    // Someone may have pruned the image.
    Effect.tapError(() => images.forget(source)),
  )
  const twin = Effect.gen(function* () {
    const container = yield* startContainer(api, image, { ...request, disk: undefined }, `container:${first.id}`)
    const fetch = Effect.fnUntraced(function* (path: string) {
      const archive = yield* api.stream(`GET /containers/${first.id}/archive`, { query: { path } }).pipe(
        Effect.catchIf(
          ({ message }) => NO_SUCH_PATH.test(message),
          () => Effect.succeed(undefined),
        ),
      )
      const unpack = archive ? 'mkdir -p "$2" && exec tar -x -p -f - -C "$2"' : ":"
      return yield* asRoot(container, `rm -rf "$1" && ${unpack}`, [path, posix.dirname(path)], archive?.body)
    }, Effect.scoped)
    return { ...container, fetch }
  })
  return {
    ...first,
    image: image.config,
    separatesCommands: false,
    sharesHostNetwork: false,
    twin,
  } satisfies FirstContainer
})

export const dockerSandboxes = Effect.fnUntraced(function* (settings: ContainerSettings) {
  const reaching = (address: string) => Effect.result(reach(address, settings.imageCache))
  const reached = yield* Effect.forEach(daemonAddresses(), reaching, { concurrency: 16 })
  const daemons = reached.filter(Result.isSuccess).map(({ success }) => success)
  const failures = reached.filter(Result.isFailure).map(({ failure }) => failure.message)
  const [one] = daemons
  if (!one) return yield* environmentFault(failures.join("\n"))
  yield* Effect.forEach(failures, (message) => notify(`Warning: going on without ${message}`))

  const open = Effect.fnUntraced(function* (source: ImageSource, request: SandboxRequest) {
    const isShunned = (daemon: Daemon) => Number(daemon.shunnedUntil > Date.now())
    const [daemon = one] = daemons.toSorted((a, b) => isShunned(a) - isShunned(b) || a.load - b.load)
    yield* Effect.acquireRelease(
      Effect.sync(() => daemon.load++),
      () => Effect.sync(() => daemon.load--),
    )
    const shun = Effect.sync(() => {
      daemon.shunnedUntil = Date.now() + SHUN_MILLIS
    })
    return yield* Effect.tapError(openOn(daemon, source, request), () => shun)
  })
  const hold = (source: ImageSource) => Effect.forEach(daemons, ({ images }) => images.get(source), { concurrency: 8 })

  const ifAll = (key: keyof z.output<typeof Info>) => (daemons.every(({ info }) => info[key]) ? "cgroup" : undefined)
  const enforces = {
    memory: ifAll("MemoryLimit"),
    processes: ifAll("PidsLimit"),
    cpus: ifAll("CpuCfsQuota"),
    disk: "polling",
  }
  const { root: scratch } = yield* startJanitor
  return yield* containerSandboxes({ kind: "docker", enforces, scratch }, { open, hold }, settings)
})
