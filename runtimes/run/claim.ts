/** Gives a job its run: a new folder, or the one that it resumes. */
import * as Effect from "effect/Effect"
import { Sandboxes } from "../../core/environment/sandbox.ts"
import { notify } from "../../core/progress.ts"
import { FORMAT_VERSION, type Manifest } from "../../core/run/record.ts"
import { withoutKeys } from "../../providers/engines/api.ts"
import type { Job } from "../input/prepare-job.ts"
import { digestsOf } from "./digests.ts"
import { lockRun } from "./lock.ts"
import { TASK_CHANGED } from "./resuming.ts"
import { scoredByOf } from "./scored-by.ts"
import { openStore } from "./store.ts"

/**
 * A run that is resumed is locked at once, before a model is loaded onto a GPU that it may still be using. Nothing
 * else is written until the Effect that this gives is run.
 */
export const claimRun = Effect.fnUntraced(function* (
  command: Manifest["command"],
  { taskSet, source, settings, given, resumes }: Job,
) {
  const { engineUrl: url, out } = settings
  const { sharedServers } = taskSet
  const held = resumes && out ? yield* lockRun(out) : undefined

  return Effect.gen(function* () {
    const { kind, confines } = yield* Sandboxes
    const manifest: Manifest = {
      formatVersion: FORMAT_VERSION,
      command,
      startedAt: new Date().toISOString(),
      tasks: taskSet.name,
      settings: { ...settings, engineUrl: url && (typeof url === "string" ? withoutKeys(url) : url.map(withoutKeys)) },
      given: [...given],
      isolation: { sandbox: kind, confined: confines, sharedServers },
      ...describeTasks({ taskSet, source, settings }),
      ...(resumes && { earlier: historyOf(resumes.manifest) }),
    }
    const store = yield* openStore(manifest, held)
    if (!resumes) return yield* Effect.as(notify(`Recording to ${store.folder}`), store)

    const { checkpoint, open } = store.past
    const step =
      settings.trainer === "local" ? `step ${checkpoint?.step ?? 0}` : `${settings.trainer}'s last checkpoint`
    const from = command === "eval" ? `with ${open.ids.size} episodes done` : `from ${step}`
    yield* notify(`Resuming ${store.folder} ${from}`)
    const { task = manifest.task } = resumes.manifest
    if (task !== manifest.task) yield* notify(`Warning: the run so far ${TASK_CHANGED}`)
    if (sharedServers.length > 0) {
      yield* notify(`Warning: episodes that are played again may repeat their calls to ${sharedServers.join(", ")}.`)
    }
    return store
  })
})

/** What a manifest says of its tasks. */
export function describeTasks({ taskSet, source, settings }: Pick<Job, "taskSet" | "source" | "settings">) {
  const digests = digestsOf(taskSet)
  return { ...digests, ...(source && { source }), scoredBy: scoredByOf(taskSet, digests.rows, settings.operators) }
}

const historyOf = ({ earlier = [], startedAt, settings, isolation, task = "", played, scoredBy }: Manifest) => [
  ...earlier,
  { startedAt, settings, isolation, task, ...(played && { played }), ...(scoredBy && { scoredBy }) },
]
