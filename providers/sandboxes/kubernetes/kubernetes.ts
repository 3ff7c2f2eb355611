/** A pod an environment. An evaluators' twin is an ephemeral container of that pod, so it needs no place of its own. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { describeExit } from "../../../core/environment/command.ts"
import { FilesRefused, type SandboxRequest } from "../../../core/environment/sandbox.ts"
import { environmentFault } from "../../../core/errors.ts"
import { KubernetesSettings } from "../../../core/run/cluster-settings.ts"
import { makeRoom } from "../clusters/room.ts"
import type { Container, FirstContainer, ImageConfig } from "../containers/container.ts"
import { type ContainerSettings, containerSandboxes } from "../containers/container-sandboxes.ts"
import type { ImageSource } from "../containers/image-source.ts"
import { runIn } from "../containers/shell.ts"
import { startJanitor } from "../janitor.ts"
import { makeKubeApi } from "./api.ts"
import { copyAcross, copyMounts } from "./archives.ts"
import { enterContainer } from "./container.ts"
import { AGENT, type Plan, twinManifest } from "./manifest.ts"
import { checkNamespace } from "./namespace.ts"
import { clearDeadRuns } from "./owner.ts"
import { makePods } from "./pods.ts"

interface ClusterSettings extends ContainerSettings {
  readonly kubernetes?: KubernetesSettings | undefined
}

/** A pod keeps the record and the files of each twin that it has had. */
const MOST_TWINS = 16
const MOST_IMAGES = 10_000

const ONLY_REGISTRIES = "Kubernetes runs only images from a registry. Build it, push it, and name it as sandbox.image."

const referenceOf = ({ kind, name }: ImageSource) =>
  kind === "reference" ? Effect.succeed(name) : environmentFault(`${name}: ${ONLY_REGISTRIES}`)

/** Only the node has the image, so what it says is read off a container that runs as it says. */
const configOf = Effect.fnUntraced(function* (container: Container) {
  const argv = ["/bin/sh", "-c", 'printf "%s\\n" "$(id -u):$(id -g)" "$PWD" "$PATH"']
  const result = yield* runIn(container, { argv })
  const [user = "", workdir = "", PATH = ""] = result.stdout.split("\n")
  if (!/^\d+:\d+$/.test(user)) return yield* environmentFault(`Asking the image for its user ${describeExit(result)}`)
  return { env: { PATH }, workdir: workdir === "/" ? "" : workdir, user: user.startsWith("0:") ? "" : user }
})

export const clearKubernetes = Effect.fnUntraced(function* ({ kubernetes }: ClusterSettings) {
  const api = yield* makeKubeApi(kubernetes ?? {})
  return (yield* clearDeadRuns(api)).map((name) => `the job ${api.namespace}/${name}, with its pods`)
}, Effect.scoped)

export const kubernetesSandboxes = Effect.fnUntraced(function* (given: ClusterSettings) {
  const settings = given.kubernetes ?? KubernetesSettings.parse({})
  const api = yield* makeKubeApi(settings)
  yield* checkNamespace(api)
  yield* clearDeadRuns(api)
  const placePod = yield* makePods(api, settings)
  const room = makeRoom(`the namespace ${api.namespace}`, settings.pendingSeconds)
  const configs = new Map<string, ImageConfig>()

  const startPod = Effect.fnUntraced(function* (image: string, request: SandboxRequest) {
    const known = configs.get(image)
    const plan: Plan = { image, request, settings, asRoot: Boolean(known?.user) }
    const pod = yield* room.take((onFull) => placePod(plan, onFull), request.beside)
    const first = yield* enterContainer(api, pod, AGENT, plan, known?.user)
    const config = known ?? (yield* configOf(first))
    if (configs.size >= MOST_IMAGES) configs.clear()
    configs.set(image, config)
    return { plan, pod, first, config }
  })

  /** Our own steps need root. An image that names another user shows that only in its first pod, which is made again. */
  const startAsRoot = Effect.fnUntraced(function* (image: string, request: SandboxRequest) {
    const scope = yield* Scope.fork(yield* Effect.scope)
    const started = yield* Scope.provide(startPod(image, request), scope)
    if (started.plan.asRoot || !started.config.user) return started
    yield* Scope.close(scope, Exit.void)
    return yield* startPod(image, request)
  })

  const open = Effect.fnUntraced(function* (source: ImageSource, request: SandboxRequest) {
    const { plan, pod, first, config } = yield* startAsRoot(yield* referenceOf(source), request)
    yield* copyMounts(first, request)
    let twins = 0

    const startTwin = Effect.gen(function* () {
      if (first.wasEnded()) return yield* pod.fault("has ended")
      const name = `twin-${++twins}`
      const json = { spec: { ephemeralContainers: [twinManifest(name, plan)] } }
      yield* api.send(`PATCH ${api.pods}/${pod.name}/ephemeralcontainers`, { json })
      const twin = yield* enterContainer(api, pod, name, plan, config.user)
      yield* copyMounts(twin, request)
      return { ...twin, fetch: (path: string) => copyAcross(first, twin, path) }
    })
    const twin = Effect.catch(startTwin, (fault) =>
      Effect.gen(function* () {
        const limit = yield* Effect.andThen(first.check, first.passedLimit)
        if (!limit && !first.wasEnded()) return yield* fault
        const why = limit ? `for passing its limit on ${limit}` : "by one of its own programs"
        return yield* new FilesRefused({ message: `The sandbox was ended ${why}.` })
      }),
    )
    return {
      ...first,
      image: config,
      separatesCommands: false,
      sharesHostNetwork: false,
      twin,
      stalledMillis: pod.stalls.stalledMillis,
      isWorn: () => twins >= MOST_TWINS || first.wasEnded(),
    } satisfies FirstContainer
  })

  const { root: scratch } = yield* startJanitor
  const enforces = { memory: "cgroup", processes: "polling", cpus: "cgroup", disk: "polling" }
  const refusals = (dockerfile: string) => [`${dockerfile}: ${ONLY_REGISTRIES}`]
  const provider = { kind: "kubernetes", enforces, refusals, isFull: room.isFull, scratch }
  return yield* containerSandboxes(provider, { open, hold: referenceOf }, given)
})
