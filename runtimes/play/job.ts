/** One episode whose engine is a person. Waiting for an engine is never on an episode's clock. */

import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { passes } from "../../core/checking/findings.ts"
import { openLane, type Script } from "../../core/checking/lane.ts"
import type { Episode } from "../../core/episode/episode.ts"
import { imagesIn, type Message, textOf } from "../../core/episode/messages.ts"
import type { Step } from "../../core/episode/solution.ts"
import { RunFailed } from "../../core/errors.ts"
import { Progress } from "../../core/progress.ts"
import type { Task } from "../../core/task/task.ts"
import { Computed } from "../../core/task/template.ts"
import type { Job } from "../input/prepare-job.ts"
import { sandboxesFor, underPools } from "../jobs.ts"
import { makeMediaNotes } from "../media-notes.ts"
import type { Keyboard } from "./keyboard.ts"
import { asSolution, solutionBlock } from "./solution-block.ts"
import { readTurn, wordsAfter } from "./turn.ts"
import { indent, showScore, showTools } from "./wording.ts"

export interface Person {
  readonly keyboard: Keyboard
  say(text: string): Effect.Effect<void>
  /** Where images are saved. */
  readonly folder?: string | undefined
}

export interface Outcome {
  readonly episode: Episode
  /** What was played, less the calls that failed. */
  readonly solution: ReadonlyArray<Step>
}

/** MCP-Universe's tasks and veRL's rows have no place for a `solution`. */
const isImported = ({ taskSet, source = "" }: Job) =>
  taskSet.template.mcpServers instanceof Computed || /\.(parquet|jsonl)$/i.test(source)

function adviceOn(episode: Episode, job: Job): string {
  if (!passes(episode)) return "It does not pass yet"
  return isImported(job) ? "It passes" : "Paste it into the task, then run `tiltyard check`"
}

/** Gives nothing if the person quits. */
export const playJob = Effect.fnUntraced(function* (job: Job, task: Task, { keyboard, folder, ...person }: Person) {
  const say = (text: string) => person.say(task.redact(text))
  const noteOn = makeMediaNotes(folder)
  const left = yield* Deferred.make<undefined>()
  const quit = Effect.andThen(Deferred.succeed(left, undefined), Effect.never)
  const steps: Array<Step> = []
  let workdir = ""
  let isThinking = false

  const show = Effect.fnUntraced(function* ({ content }: Message, heading = "") {
    const noted = (url: string) => Effect.catch(noteOn(url), ({ message }) => Effect.succeed(`(${message})`))
    const notes = yield* Effect.forEach(imagesIn(content), noted)
    const text = textOf(content, () => `${notes.shift()}\n`).replace(/^\n+/, "")
    yield* say(heading + indent(text.trimEnd() || "(nothing)"))
  })

  const script: Script = Effect.fnUntraced(function* (lease, turn, messages) {
    const instruction = messages.slice(0, lease.spec.instruction.length)
    const showPrompt = Effect.forEach(instruction, (each) => show(each, `${each.role}:\n`), { discard: true })
    if (turn === 1) {
      workdir = lease.environment.place.workdir
      keyboard.wordsAfter = (before) => wordsAfter(lease, before)
      yield* say(`Task ${task.id}${workdir && `, in ${workdir}`}\n`)
      yield* showPrompt
      yield* say(`\n${showTools(lease)}\n\nEnd with /answer TEXT. /help says more.`)
    } else yield* Effect.forEach(messages.slice(-1), (result) => show(result))
    isThinking = true
    const step = yield* readTurn(lease, turn, { ask: keyboard.ask, say, showPrompt, quit })
    isThinking = false
    steps.push(step)
    return step
  })

  const progress = yield* Progress
  const episode = yield* Effect.flatMap(openLane(1, 0), (lane) => lane.play(task, script)).pipe(
    Effect.raceFirst(Deferred.await(left)),
    Effect.scoped,
    Effect.provideContext(yield* underPools(yield* sandboxesFor(job))),
    // All that is said at such a time is that nothing has moved.
    Effect.provideService(Progress, (event) => (isThinking ? undefined : progress(event))),
  )
  if (!episode) return undefined

  const last = episode.messages.at(-1)
  // No turn followed it.
  if (last?.role === "tool") yield* show(last)
  const kept = steps.filter((step, at) => !episode.trace?.calls[at]?.isError && !("answer" in step && !step.answer))
  const solution = asSolution(kept, task.row, workdir, job.taskSet.template.evaluators)
  if (episode.fault) {
    if (solution.length > 0) yield* say(`\nWhat you played:\n${solutionBlock(solution)}`)
    const { by, message } = episode.fault
    return yield* new RunFailed({ message: `A fault of the ${by} left the episode with no score:\n${message}` })
  }
  yield* say(`\n${showScore(episode)}`)
  if (solution.length > 0) {
    const what = `What you played${episode.toolErrors > 0 ? ", less the calls that failed" : ""}`
    yield* say(`\n${what}. ${adviceOn(episode, job)}:\n\n${solutionBlock(solution)}`)
  }
  return { episode, solution } satisfies Outcome
}, Effect.scoped)
