/** `max_prompt_length`: before any work, a row whose prompt is longer is refused, left out, or counted as one to be cut. */
import * as Effect from "effect/Effect"
import type { Format } from "../../core/episode/formats/format.ts"
import { inActions, inCalls } from "../../core/episode/speech.ts"
import { BadInput, describe } from "../../core/errors.ts"
import { notify, report } from "../../core/progress.ts"
import type { Settings } from "../../core/run/settings.ts"
import { withImageFiles } from "../../core/task/prompt-images.ts"
import type { Task, TaskSet } from "../../core/task/task.ts"
import { formatIn, tokenizerFolder } from "../../providers/engines/tokenizer-files.ts"

const REPORT_EVERY = 500

const refusal = ({ id }: Task, why: unknown) => new BadInput({ message: `${id}: ${describe(why)}` })

/** A server's tools are known only once it runs, so a list of them in the prompt is not counted. */
const measure = Effect.fnUntraced(function* (task: Task, format: Format) {
  const { instruction, actions, limits } = task.spec()
  const shown = yield* Effect.mapError(withImageFiles(instruction, task.origin), (error) => refusal(task, error))
  const { ids, media } = yield* Effect.try({
    try: () => (actions ? inActions(format, actions) : inCalls(format, [])).prompt(shown),
    catch: (error) => refusal(task, error),
  })
  return { length: ids.length, hasImages: media.length > 0, cut: limits.cutPrompt }
})

export const withoutOverlong = Effect.fnUntraced(function* (taskSet: TaskSet, settings: Settings) {
  const { max_prompt_length: most, filter_overlong_prompts: leavesOut, model } = settings
  if (most === undefined) {
    return leavesOut ? yield* new BadInput({ message: "filter_overlong_prompts needs max_prompt_length." }) : taskSet
  }
  if (!model) return yield* new BadInput({ message: "max_prompt_length needs --model, for its tokenizer." })
  yield* report({ type: "phase", name: "measuring the prompts" })
  const format = yield* formatIn(yield* tokenizerFolder(model), model, settings.format)

  const tasks: Array<Task> = []
  const all = { train: 0, heldOut: 0 }
  const over = { train: 0, heldOut: 0 }
  for (const [at, task] of taskSet.tasks.entries()) {
    if (at > 0 && at % REPORT_EVERY === 0) {
      yield* report({ type: "detail", text: `${at.toLocaleString("en")} rows` })
      yield* Effect.yieldNow
    }
    const { length, hasImages, cut } = yield* measure(task, format)
    all[task.split]++
    if (length > most) over[task.split]++
    if (length > most && leavesOut) continue
    const isCut = cut !== undefined && cut.tokens <= most && !hasImages && settings.engine !== "openai"
    if (length > most && !isCut) {
      const uncut = cut && (hasImages ? " One with images is never cut." : " The openai engine cuts none.")
      const problem = `its prompt has ${length} tokens, and max_prompt_length is ${most}.${uncut ?? ""}`
      return yield* refusal(task, `${problem} filter_overlong_prompts leaves such rows out.`)
    }
    tasks.push(task)
  }
  yield* report({ type: "detail", text: "" })
  if (tasks.length === 0) return yield* new BadInput({ message: `Every prompt is over max_prompt_length, ${most}.` })
  if (over.train + over.heldOut > 0) {
    const counts = `${over.train} of ${all.train} training rows, ${over.heldOut} of ${all.heldOut} held out`
    yield* notify(`${leavesOut ? "Left out" : "Warning: cut short"}, with prompts over ${most} tokens: ${counts}.`)
  }
  return { ...taskSet, tasks }
})
