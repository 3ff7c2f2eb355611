/**
 * One Docker container. Its first process is a shell of another user, which the agent cannot signal. It answers our
 * checks, and ends when our connection closes, so even `kill -9` of Tiltyard removes the container.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Queue from "effect/Queue"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import * as z from "zod"
import type { Limit, SandboxRequest } from "../../../core/environment/sandbox.ts"
import { environmentFault, type Fault } from "../../../core/errors.ts"
import { isGone, linesOf, OWNER } from "../../host/spawn.ts"
import { CAPABILITIES, type Container, type ImageConfig, ROOT } from "../containers/container.ts"
import { mountsOf } from "../containers/mounts.ts"
import { limitIn, SHOW_EVENTS } from "../limits/cgroups.ts"
import { MOST_PROCESSES } from "../limits/defaults.ts"
import { watchDisk } from "../limits/disk.ts"
import type { DockerApi } from "./api.ts"
import { attach } from "./attach.ts"
import { execIn } from "./exec.ts"

const LABEL = "tiltyard.owner"
/** The status of a request to remove a container that is already on its way out. */
const LEAVING = 409
const FAILED = 500

/** It starts no process, so it answers when the container is full. `jobs` makes it reap orphans. */
const FIRST = `trap '' INT; while read -r _; do
  jobs >/dev/null
  ${SHOW_EVENTS}
  echo .
done`

function hostConfig(request: SandboxRequest, network: string) {
  const { memory = 0, processes = MOST_PROCESSES, cpus = 0, disk } = request
  return {
    AutoRemove: true,
    NetworkMode: network,
    // Without KILL, root cannot signal the first process. Since that one is not root, `no-new-privileges` would leave a
    // command of root's with no capabilities.
    CapDrop: ["ALL"],
    CapAdd: CAPABILITIES,
    LogConfig: { Type: "none" },
    Memory: memory,
    MemorySwap: memory,
    PidsLimit: processes,
    NanoCpus: Math.round(cpus * 1e9),
    Ulimits: disk === undefined ? [] : [{ Name: "fsize", Soft: disk, Hard: disk }],
    Mounts: mountsOf(request).map(({ path, isFolder, covered }) =>
      covered && isFolder
        ? { Type: "tmpfs", Target: path, ReadOnly: true }
        : { Type: "bind", Source: covered ? "/dev/null" : path, Target: path, ReadOnly: true },
    ),
  }
}

/** The daemon is most often removing it too. A request that crosses that may fail, and a wait may miss its end. */
function remove(api: DockerApi, id: string) {
  const left = api.send(`POST /containers/${id}/wait`, { query: { condition: "removed" }, allow: [404] })
  const isRemoved = Effect.flatMap(
    api.send(`DELETE /containers/${id}`, { query: { force: "1", v: "1" }, allow: [404, LEAVING, FAILED] }),
    ({ status }) => {
      if (status === LEAVING) return Effect.map(Effect.timeoutOption(left, "6 seconds"), Option.isSome)
      return status === FAILED ? Effect.as(Effect.sleep("100 millis"), false) : Effect.succeed(true)
    },
  )
  return Effect.ignore(Effect.repeat(isRemoved, { until: (yes) => yes, times: 30 }))
}

const Listed = z.array(z.object({ Id: z.string(), Labels: z.record(z.string(), z.string()) }))

/** Removes the containers of this machine's dead runs, and names them. */
export const clearDeadContainers = Effect.fnUntraced(function* (api: DockerApi) {
  const all = yield* api.ask("GET /containers/json", Listed, {
    query: { all: "1", filters: JSON.stringify({ label: [LABEL] }) },
  })
  const dead = all.filter(({ Labels }) => isGone(Labels[LABEL] ?? "")).map(({ Id }) => Id.slice(0, 12))
  yield* Effect.forEach(dead, (id) => remove(api, id), { concurrency: 8 })
  return dead
})

export const startContainer = Effect.fnUntraced(function* (
  api: DockerApi,
  image: { readonly name: string; readonly config: ImageConfig },
  request: SandboxRequest,
  network: string,
) {
  const id = `tiltyard-${crypto.randomUUID()}`
  const json = {
    Image: image.name,
    Entrypoint: ["/bin/sh", "-c", FIRST],
    Cmd: [],
    User: "65533:65533",
    WorkingDir: "/",
    ...{ OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true },
    Healthcheck: { Test: ["NONE"] },
    Labels: { [LABEL]: OWNER },
    HostConfig: hostConfig(request, network),
  }
  yield* Effect.addFinalizer(() => remove(api, id))
  yield* Effect.uninterruptible(api.send("POST /containers/create", { query: { name: id }, json }))
  const first = yield* attach(api, `/containers/${id}/attach?stream=1&stdin=1&stdout=1`)
  yield* api.send(`POST /containers/${id}/start`)

  const answers = yield* Stream.toQueue(linesOf(first.stdout), { capacity: 16 })
  const oneAtATime = yield* Semaphore.make(1)
  const lost = environmentFault("The sandbox was lost.")
  let passed: Limit | undefined
  let trouble: Fault | undefined
  const onTrouble = (fault: Fault) =>
    Effect.sync(() => {
      trouble ??= fault
    })
  const ask = Effect.gen(function* () {
    yield* Effect.ignore(Queue.clear(answers))
    yield* first.write(Uint8Array.of(10))
    const events = yield* Effect.mapError(Effect.timeout(Queue.take(answers), "2 minutes"), () => lost)
    passed ??= limitIn(events)
  }).pipe(oneAtATime.withPermit)
  // Being asked is also what makes it reap.
  yield* Effect.forkScoped(Effect.ignore(Effect.forever(Effect.delay(ask, "1 second"))))

  const size = api.ask(`GET /containers/${id}/json`, z.object({ SizeRw: z.number() }), { query: { size: "1" } })
  const disk = yield* watchDisk(
    request.disk,
    Effect.map(size, ({ SizeRw }) => SizeRw),
    remove(api, id),
  )
  return {
    id,
    start: (start) => execIn(api, id, { ...start, user: start.user ?? (image.config.user || ROOT) }, onTrouble),
    check: Effect.catch(
      Effect.andThen(ask, () => trouble ?? Effect.void),
      (fault) => (disk.wasOver() ? Effect.void : fault),
    ),
    passedLimit: Effect.flatMap(disk.isOverNow, (over) =>
      over ? Effect.succeed<Limit>("disk") : Effect.map(Effect.ignore(ask), () => passed),
    ),
  } satisfies Container & { id: string }
})
