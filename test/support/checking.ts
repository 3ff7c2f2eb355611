/** `check` and `play`, in this process. */
import * as Effect from "effect/Effect"
import { checkJob } from "../../runtimes/check/job.ts"
import { prepareJob } from "../../runtimes/input/prepare-job.ts"
import { playJob } from "../../runtimes/play/job.ts"
import { onPlatform } from "./machine.ts"

const jobOf = (tasks, value) => prepareJob(tasks, { own: { value, locate: () => "test" } })

export const checkTasks = (tasks, options = {}, settings = {}, watching = {}) =>
  onPlatform(Effect.flatMap(jobOf(tasks, settings), (job) => checkJob(job, options, watching)))

/** Types each of `lines`, which may be an Effect that gives one. `screen` is all that was said. */
export const playing = Effect.fnUntraced(function* (tasks, lines, folder) {
  const job = yield* jobOf(tasks, { sandbox: "process" })
  const [said, rest] = [[], [...lines]]
  const ask = () => Effect.suspend(() => (Effect.isEffect(rest[0]) ? rest.shift() : Effect.succeed(rest.shift())))
  const keyboard = { ask, wordsAfter: () => [] }
  const say = (text) => Effect.sync(() => said.push(text))
  const played = yield* playJob(job, job.taskSet.tasks[0], { keyboard, say, folder })
  return { ...played, keyboard, screen: said.join("\n") }
})
