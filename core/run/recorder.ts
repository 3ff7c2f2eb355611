/** The rollout as `train` and `eval` use it: every episode is stored and counted before anyone else sees it. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Episode } from "../episode/episode.ts"
import type { Toolset } from "../episode/toolset.ts"
import { kept } from "../kept.ts"
import { deriveSeed } from "../random.ts"
import { type Request, requestsFor } from "../rollout/request.ts"
import { makeRollout, type RolloutOptions } from "../rollout/rollout.ts"
import type { Task } from "../task/task.ts"
import { RunStore } from "./run-store.ts"
import type { Settings } from "./settings.ts"
import { storeEpisode } from "./stored-episode.ts"
import { count, countRetry, Scores } from "./summary.ts"
import { makeWarner } from "./warnings.ts"

const MOST_KNOWN_TOOLSETS = 10_000
const MOST_DIGESTS = 16

const digestOf = (text: string) => [0, 1].map((half) => deriveSeed(half, text).toString(16).padStart(8, "0")).join("")

export const makeRecorder = Effect.fnUntraced(function* (settings: Settings, faults: RolloutOptions["faults"] = {}) {
  const store = yield* RunStore
  const warnOf = makeWarner()
  const [known, digests] = [new Set<string>(), new Map<string, string>()]
  let { counts } = store.past

  /** Most of a run's episodes have the same one, which may be longer than they are. */
  const keep = Effect.fnUntraced(function* (toolset: Toolset) {
    const text = JSON.stringify(toolset)
    const digest = kept(digests, text, () => digestOf(text), MOST_DIGESTS)
    if (known.has(digest)) return digest
    if (known.size >= MOST_KNOWN_TOOLSETS) known.clear()
    known.add(digest)
    yield* store.append("toolsets", { digest, ...toolset })
    return digest
  })

  const record = Effect.fnUntraced(function* (episode: Episode) {
    counts = count(counts, episode)
    for (const fault of episode.retried) {
      counts = countRetry(counts, fault.by)
      yield* store.append("retries", { id: episode.id, step: episode.step, ...fault })
    }
    const toolset = episode.toolset && (yield* keep(episode.toolset))
    yield* store.append("episodes", { ...storeEpisode(episode), ...(toolset && { toolset }) })
    yield* warnOf(episode)
  })

  const rollout = yield* makeRollout({ stages: settings.stages, faults, record })

  /** Goes on with a measurement that the run was stopped in. */
  const measure = Effect.fnUntraced(function* (
    tasks: ReadonlyArray<Task>,
    step: number,
    turn: Pick<Request, "notBefore" | "rank"> = {},
  ) {
    const { open } = store.past
    const goesOn = open.step === step
    const scores = goesOn ? open.scores : new Scores()
    const requests = requestsFor(tasks, { ...settings, step })
      .filter(({ id }) => !open.ids.has(id))
      .map((request) => ({ ...request, ...turn, faultedBefore: open.faulted.has(request.id) }))
    yield* Stream.runForEach(rollout.stream(Stream.fromIterable(requests), goesOn ? open.ids.size : 0), (episode) =>
      Effect.sync(() => scores.add(episode)),
    )
    return scores
  })

  return { rollout, measure, counts: () => counts }
})
