/**
 * A Job with no pods of its own owns all of ours. We keep putting its deadline off. Once we stop, however that comes
 * about, Kubernetes fails it, deletes it and collects the pods.
 */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import * as z from "zod"
import type { KubernetesSettings } from "../../../core/run/cluster-settings.ts"
import { isGone, OWNER } from "../../host/spawn.ts"
import type { KubeApi } from "./api.ts"
import { LABELS, type Owner } from "./manifest.ts"

const PROCESS = "tiltyard/owner"

const Job = z.object({
  metadata: z.object({ name: z.string(), uid: z.string(), annotations: z.record(z.string(), z.string()).default({}) }),
  status: z.object({ conditions: z.array(z.object({ type: z.string() })).default([]) }).optional(),
})

const Jobs = z.object({ items: z.array(Job) })

/** By default a Job's pods would be orphaned. */
const remove = (api: KubeApi, name: string) =>
  api.send(`DELETE ${api.jobs}/${name}`, { json: { propagationPolicy: "Background" }, allow: [404] })

/** Removes the pods of this machine's dead runs without waiting for their deadlines, and names their Jobs. */
export const clearDeadRuns = Effect.fnUntraced(function* (api: KubeApi) {
  const { items } = yield* api.ask(`GET ${api.jobs}`, Jobs, { query: { labelSelector: LABELS.run } })
  const dead = items
    .filter(({ metadata }) => isGone(metadata.annotations[PROCESS] ?? ""))
    .map((job) => job.metadata.name)
  yield* Effect.forEach(dead, (name) => remove(api, name))
  return dead
})

/** Gives the Job that new pods belong to. */
export const keepOwner = Effect.fnUntraced(function* (api: KubeApi, run: string, settings: KubernetesSettings) {
  const { orphanSeconds } = settings
  const oneAtATime = yield* Semaphore.make(1)
  let made = 0
  let current: (Owner & { readonly born: readonly [number, number] }) | undefined
  const nameOf = (index: number) => `tiltyard-${run}-${index}`
  yield* Effect.addFinalizer(() => Effect.ignore(Effect.timeout(remove(api, nameOf(made)), "10 seconds")))

  const create = Effect.gen(function* () {
    const [name, born] = [nameOf(++made), [Date.now(), performance.now()] as const]
    const json = {
      metadata: { name, labels: { ...settings.labels, [LABELS.run]: run }, annotations: { [PROCESS]: OWNER } },
      spec: {
        parallelism: 0,
        completions: 1,
        activeDeadlineSeconds: orphanSeconds,
        ttlSecondsAfterFinished: 0,
        template: {
          spec: {
            restartPolicy: "Never",
            containers: [{ name: "never-started", image: "registry.k8s.io/pause:3.10" }],
          },
        },
      },
    }
    // One that was made by a request whose answer was lost has no pods, and soon expires.
    const { metadata } = yield* api.ask(`POST ${api.jobs}`, Job, { json })
    current = { name, uid: metadata.uid, born }
    return current
  })

  const renew = Effect.gen(function* () {
    if (!current) return
    const { name, born } = current
    // One clock stops while this machine sleeps, and the other may be set back.
    const age = Math.max(Date.now() - born[0], performance.now() - born[1]) / 1000
    const json = { spec: { activeDeadlineSeconds: Math.ceil(age) + orphanSeconds } }
    const { status, text } = yield* api.send(`PATCH ${api.jobs}/${name}`, { json, allow: [404] })
    const conditions = status === 404 ? undefined : ((yield* api.parse(Job, text)).status?.conditions ?? [])
    if (!conditions || conditions.some(({ type }) => type.startsWith("Fail"))) current = undefined
  })
  yield* Effect.forkScoped(Effect.forever(Effect.delay(Effect.ignore(renew), Math.min(10, orphanSeconds / 5) * 1000)))

  return Effect.suspend(() => (current ? Effect.succeed(current) : create)).pipe(
    Effect.map(({ name, uid }): Owner => ({ name, uid })),
    oneAtATime.withPermit,
  )
})
