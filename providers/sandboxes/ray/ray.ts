/** Sandboxes on the nodes of a Ray cluster. Ray says where each goes, and that node's own provider confines it. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Scope from "effect/Scope"
import { Sandboxes, type SandboxRequest } from "../../../core/environment/sandbox.ts"
import { environmentFault } from "../../../core/errors.ts"
import { notify } from "../../../core/progress.ts"
import { RaySettings } from "../../../core/run/cluster-settings.ts"
import { makeRoom } from "../clusters/room.ts"
import type { ContainerSettings } from "../containers/container-sandboxes.ts"
import { startJanitor } from "../janitor.ts"
import { openBridge, type RayNode, type Resources } from "./bridge.ts"
import { LINK_VERSION } from "./calls.ts"
import { nameOf, withoutRefusal } from "./node.ts"
import { makeNodes } from "./nodes.ts"
import { openOnNode } from "./sandbox.ts"
import { makeSlots } from "./slots.ts"

interface ClusterSettings extends ContainerSettings {
  readonly ray?: RaySettings | undefined
}

/** How many nodes may turn out to be broken or gone before one sandbox is a fault. */
const TRIES = 3
const AT_ONCE = 16

const describeResources = (resources: Resources): string =>
  Object.entries(resources)
    .map(([name, amount]) => (name === "memory" ? `${Math.round(amount / 2 ** 20)} MB` : `${amount} ${name}`))
    .join(" and ")

/** `argv` is the command that a node runs for us. */
export const clearRay = Effect.fnUntraced(function* (
  { ray, imageCache }: ClusterSettings,
  argv: ReadonlyArray<string>,
) {
  const bridge = yield* openBridge(ray ?? RaySettings.parse({}))
  const lists = yield* Effect.forEach(
    yield* bridge.nodes,
    (node) =>
      bridge
        .start<Array<string>>(node.id, argv, { version: LINK_VERSION, address: node.address, imageCache, cleans: true })
        .pipe(
          Effect.map((removed) => removed.map((what) => `${what} on ${nameOf(node)}`)),
          Effect.catch(({ message }) => Effect.as(notify(`Warning: ${nameOf(node)} was not cleaned: ${message}`), [])),
          Effect.scoped,
        ),
    { concurrency: AT_ONCE },
  )
  return lists.flat()
}, Effect.scoped)

export const raySandboxes = Effect.fnUntraced(function* (
  { ray: settings = RaySettings.parse({}), image, imageCache }: ClusterSettings,
  argv: ReadonlyArray<string>,
  needsImages?: boolean,
) {
  const onHost = Effect.provideService(ChildProcessSpawner, yield* ChildProcessSpawner)
  const { root: scratch } = yield* startJanitor
  const bridge = yield* openBridge(settings)
  const order = { version: LINK_VERSION, kind: settings.sandbox, needsImages, image, imageCache }
  const nodes = yield* makeNodes(bridge, argv, order)
  const takeSlot = yield* makeSlots(bridge, nodes.avoided)
  const room = makeRoom("the Ray cluster", settings.pendingSeconds)

  /** A head with no CPUs is tried too if it is alone, as it is before an autoscaler has been asked for more. */
  const candidates = Effect.map(bridge.nodes, (all) =>
    all.some(({ cpus }) => cpus > 0) ? all.filter(({ cpus }) => cpus > 0) : all,
  )
  const problems: Array<string> = []
  const tries = (yield* candidates).map(({ id }) =>
    Effect.tapError(Effect.scoped(nodes.reach(id)), ({ message }) => Effect.sync(() => problems.push(message))),
  )
  const { opened } = yield* Effect.mapError(Effect.firstSuccessOf(tries), () => environmentFault(problems.join("\n")))
  yield* Effect.forEach(problems, (message) => notify(`Warning: ${message}`))

  const open = Effect.fnUntraced(function* (request: SandboxRequest) {
    const resources = {
      CPU: request.cpus ?? settings.cpus,
      memory: request.memory ?? settings.memory,
      ...settings.resources,
    }
    const why = `no node that works has ${describeResources(resources)} free.`
    for (let tried = 1; ; tried++) {
      const scope = yield* Scope.fork(yield* Effect.scope)
      const id = yield* Scope.provide(
        room.take((onFull) => takeSlot(resources, () => onFull(why)), request.beside),
        scope,
      )
      const node = yield* Effect.result(Scope.provide(nodes.reach(id), scope))
      const there = Effect.flatMap(Effect.fromResult(node), (node) => openOnNode(node, request, scratch))
      const sandbox = yield* Effect.result(Scope.provide(there, scope))
      if (sandbox._tag === "Success") return sandbox.success
      yield* Scope.close(scope, Exit.void)
      if (tried === TRIES || (node._tag === "Success" && !node.success.isLost())) return yield* sandbox.failure
    }
  }, onHost)

  const prepare: Sandboxes["Service"]["prepare"] = Effect.fnUntraced(function* (request, servers) {
    const on = Effect.fnUntraced(function* ({ id }: RayNode) {
      const node = yield* nodes.reach(id)
      yield* withoutRefusal(node.hold("prepare", { request: yield* node.shorten(request), servers }))
    })
    yield* Effect.forEach(yield* candidates, on, { concurrency: AT_ONCE })
  })

  const { runsImages, nests, enforces } = opened
  return Sandboxes.of({ kind: "ray", confines: true, runsImages, nests, enforces, isFull: room.isFull, open, prepare })
})
