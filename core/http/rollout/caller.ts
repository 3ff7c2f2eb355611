/** One caller's episodes. Each is played once however often it is asked for, and all end with the caller's scope. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type { ChatEngine, Sampling, TokenEngine } from "../../episode/engine.ts"
import type { Episode } from "../../episode/episode.ts"
import type { Format } from "../../episode/formats/format.ts"
import { withoutStrayToken } from "../../episode/vision/stray-token.ts"
import type { RunFailed } from "../../errors.ts"
import { waitingFor } from "../../progress.ts"
import { deriveSeed } from "../../random.ts"
import type { watchFaults } from "../../rollout/fault-policy.ts"
import type { Request } from "../../rollout/request.ts"
import { exportEpisode } from "../../run/record.ts"
import { ONLY_LOCAL, type Settings } from "../../run/settings.ts"
import { whatNeedsGroup } from "../../task/scoring.ts"
import type { Task } from "../../task/task.ts"
import { overlong } from "../../training/batch.ts"
import { isMasked } from "../../training/masks.ts"
import { refuse } from "../json-app.ts"
import { remember } from "../recent.ts"
import type { makeGroups } from "./groups.ts"
import { handBack } from "./handed-back.ts"
import { Outbox } from "./outbox.ts"
import type { Answer, Submission } from "./protocol.ts"

const MOST_OPEN = 2 ** 16
const UNLIMITED = Number.POSITIVE_INFINITY

/** What all the callers of a service have in common. */
export interface Grounds {
  readonly settings: Settings
  readonly engine: TokenEngine | ChatEngine | undefined
  readonly join: ReturnType<typeof makeGroups>
  /** Gives what judges a new caller's faults. */
  watch(): ReturnType<typeof watchFaults>
  play(request: Request): Effect.Effect<Episode, RunFailed>
}

interface Open {
  readonly cancelled: Deferred.Deferred<void>
  readonly turns: ReturnType<typeof handBack>
}

const samplingOf = ({ temperature, topP, maxTokens }: Submission, usual: Sampling): Sampling => ({
  temperature: temperature ?? usual.temperature,
  topP: topP ?? usual.topP,
  maxTokens: maxTokens ?? usual.maxTokens,
})

export const makeCaller = Effect.fnUntraced(function* ({ settings, engine, join, watch, play }: Grounds) {
  const run = yield* FiberSet.makeRuntime()
  const stopped = yield* Deferred.make<string>()
  const whyStop = watch()
  const outbox = new Outbox()
  /** Until the caller has received them. */
  const open = new Map<string, Open>()
  /** What each id was asked with, as a hash. */
  const asked = new Map<string, number>()

  const playAndSend = Effect.fnUntraced(
    function* (id: string, task: Task, submission: Submission, format: Format | undefined, { cancelled, turns }: Open) {
      const { group, step, contextLength = UNLIMITED, responseTokens = UNLIMITED } = submission
      const member = join(submission)
      const tokens = Math.min(task.spec().limits.tokens, responseTokens)
      const own: TokenEngine | undefined = format && { kind: "tokens", format, contextLength, generate: turns.generate }
      const request: Request = {
        id,
        task,
        group,
        step,
        tokens,
        contextLength,
        seed: submission.seed ?? deriveSeed(settings.seed, step, group, member.place),
        sampling: samplingOf(submission, settings.sampling),
        peer: member.peer,
        cancelled: Deferred.await(cancelled),
        ...(own && { engine: () => own }),
      }
      const groupTerm = whatNeedsGroup(task)
      const playing = groupTerm
        ? Effect.raceFirst(play(request), member.forsaken(groupTerm, settings.leaseSeconds))
        : play(request)
      const episode = yield* Effect.onError(playing, () => Effect.sync(() => member.end(null)))
      const { reward, fault, stop } = episode
      const penalty = task.split === "train" ? settings.overlongPenalty : 0
      const score = reward === null ? null : reward - penalty * overlong(episode, tokens, settings.overlongBuffer)
      member.end(score)
      const why = stop === "cancelled" ? undefined : whyStop(fault)
      if (why) yield* Deferred.succeed(stopped, why)

      const mean = Effect.raceFirst(member.mean, Effect.as(Deferred.await(cancelled), null))
      const standIn =
        fault && submission.standIn ? yield* mean.pipe(waitingFor(`the rest of the group ${group}`)) : null
      const sent = withoutStrayToken(episode, format ?? (engine?.kind === "tokens" ? engine.format : undefined))
      const masked = task.split === "train" && isMasked(episode, settings)
      const scored = { score: score ?? standIn, ...(masked && { masked }) }
      outbox.add({ type: "episode", id, episode: exportEpisode(sent), ...scored }, () => open.delete(id))
    },
    Effect.catch(({ message }) => Deferred.succeed(stopped, message)),
    Effect.catchDefect((defect) => Deferred.succeed(stopped, String(defect))),
  )

  /** Gives nothing for one that the caller has received. */
  const find = (id: string) => open.get(id) ?? (asked.has(id) ? undefined : refuse(404, `There is no episode "${id}".`))

  return {
    outbox,
    /** Gives why, once this caller's episodes can no longer be played. */
    stopped: Deferred.await(stopped),
    open: () => open.size,
    /** With a `format`, the caller samples. */
    submit(id: string, task: Task, submission: Submission, format: Format | undefined): void {
      const hash = deriveSeed(JSON.stringify(submission))
      if (asked.get(id) === hash) return
      if (asked.has(id) || open.has(id)) refuse(409, `The episode "${id}" was asked for with other settings.`)
      if (!format && !engine) refuse(400, "The service has no engine. Give it --engine, or let the caller sample.")
      if (settings.trainOnObservations) refuse(400, `The service's setting trainOnObservations ${ONLY_LOCAL}`)
      const groupTerm = submission.groupSize ? undefined : whatNeedsGroup(task)
      if (groupTerm) refuse(400, `"${groupTerm}" in the reward of ${task.id} depends on the group. Give groupSize.`)
      if (open.size >= MOST_OPEN) refuse(429, `A caller may have ${MOST_OPEN} episodes that it has not received.`)
      const entry: Open = { cancelled: Deferred.makeUnsafe(), turns: handBack(id, outbox) }
      remember(asked, id, hash)
      open.set(id, entry)
      run(playAndSend(id, task, submission, format, entry))
    },
    cancel(id: string): void {
      const entry = find(id)
      if (entry) Deferred.doneUnsafe(entry.cancelled, Effect.void)
    },
    answer(id: string, turn: number, answer: Answer): void {
      if (find(id)?.turns.answer(turn, answer) === false) refuse(404, `The episode "${id}" has had no turn ${turn}.`)
    },
  }
})

export type Caller = Effect.Success<ReturnType<typeof makeCaller>>
