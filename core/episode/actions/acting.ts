/** Answers an episode's actions. Each is recorded as a call of the tool that took it, so messages keep their shape. */

import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Lease } from "../../environment/lease.ts"
import { withinTime } from "../../environment/stopwatch.ts"
import { environmentFault, type Fault } from "../../errors.ts"
import type { Actions } from "../../task/actions.ts"
import { extraIn, IMAGE, type RichObservation, readerOf, type Step, unread } from "../../tools/actions.ts"
import { type Content, imagesIn, type PromptMessage } from "../messages.ts"
import { Observer, type Sight } from "../observations.ts"
import type { Answered } from "../tool-calls.ts"

/** VerlTool's. It also bounds the work of encoding. */
const MOST_CHARACTERS = 100_000
/** VerlTool's tools never see these. */
const CONTROL_CHARACTERS = /[^\t\n\r\x20-\uffff]/g

const OUT_OF_TIME: Step = { observation: "\nError: The call ran out of time.\n", done: false, valid: false }

export interface Taken {
  /** Empty if no tool takes the action. */
  readonly tool: string
  readonly run: Effect.Effect<Answered & { readonly content: Content }, Fault>
}

/** What ends an action: the task's own strings, or else its tools'. */
export const actionStops = (actors: Lease["actors"], actions: Actions): ReadonlyArray<string> =>
  actions.stops ?? [...new Set(actors.flatMap(({ syntax }) => syntax.stops))]

export const makeActing = Effect.fnUntraced(function* (
  { actors, spec, task }: Lease,
  actions: Actions,
  instruction: ReadonlyArray<PromptMessage>,
  sight: Sight | undefined,
) {
  const stops = actionStops(actors, actions)
  if (actors.length === 0) return yield* environmentFault("The task has `actions`, and none of its tools takes any.")
  if (stops.length === 0) return yield* environmentFault("The task's tools name no stop string. Give `actions.stops`.")
  const images = instruction.flatMap(({ content }) => imagesIn(content))
  const extra = { ...extraIn(task.row), ...(images.length > 0 && { images }), ...actions.extra }
  const observer = new Observer({ ...spec.limits, observationCharacters: Infinity }, (text) => text, sight)

  function untaken(): Step {
    const step = unread(actors, actions.invalid === "end")
    if (actions.invalid !== "explain" || typeof step.observation === "string") return step
    return { ...step, observation: `\n${step.observation.invalid_reason}. ${step.observation.available_tools}\n` }
  }

  const answered = Effect.fnUntraced(function* ({ observation, done, valid }: Step, seconds: number) {
    const rich: RichObservation = typeof observation === "string" ? { obs: observation } : observation
    const shown = [rich.image || []].flat().map((data) => ({ data, inPlaceOf: IMAGE }))
    // Secrets go first: cutting could leave half of one.
    const said = task
      .redact(rich.obs || String(rich.error ?? ""))
      .slice(0, MOST_CHARACTERS)
      .toWellFormed()
    const text = said + IMAGE.repeat(Math.max(0, shown.length - (said.split(IMAGE).length - 1)))
    const content = yield* observer.observe({ text, images: shown })
    // Search-R1's tool calls its `<answer>` invalid as it ends the episode, which is no error.
    const isError = !valid && (!done || rich.error !== undefined)
    return {
      text,
      content,
      isError,
      handsIn: done && !isError && (!valid || !text),
      end: done,
      reward: rich.reward,
      seconds,
    }
  })

  const take = Effect.fnUntraced(function* (
    written: string,
    turnsLeft: number,
    seconds: number,
  ): Effect.fn.Return<Taken, Fault> {
    const action = written.replace(CONTROL_CHARACTERS, "")
    const read = yield* withinTime(seconds, readerOf(actors, action))
    const actor = Option.getOrUndefined(read.result)
    if (!actor) {
      const refused = answered(Option.isNone(read.result) ? OUT_OF_TIME : untaken(), read.seconds)
      return { tool: "", run: Effect.map(refused, (result) => ({ ...result, isError: true })) }
    }
    const acting = Effect.suspend(() => actor.act(action, { turns_left: turnsLeft, ...extra }))
    const run = Effect.flatMap(withinTime(seconds - read.seconds, acting), (acted) =>
      answered(Option.getOrUndefined(acted.result) ?? OUT_OF_TIME, read.seconds + acted.seconds),
    )
    return { tool: actor.name, run }
  })

  return {
    take,
    stopsAt: (turnsLeft: number) => (turnsLeft === 0 && actions.lastTurn === "answer" ? [] : stops),
    runsAt: (turnsLeft: number) => turnsLeft > 0 || actions.lastTurn === "act",
  }
})
