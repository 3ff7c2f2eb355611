/** Reads the whole run once, so that what must be refused is refused before anything is written. */

import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { callsIn } from "../episode/messages.ts"
import { BadInput } from "../errors.ts"
import { suggest } from "../problems.ts"
import { notify, report } from "../progress.ts"
import type { Logs } from "../run/run-store.ts"
import { whatNeedsGroup } from "../task/scoring.ts"
import { groupKey } from "./groups.ts"
import { nameOf } from "./kept.ts"
import { foresee, type Regrading } from "./rescore.ts"

export type ReadLog = <Log extends keyof Logs>(log: Log) => Stream.Stream<Logs[Log], BadInput>

export interface Plan {
  /** How many episodes the run had. */
  readonly total: number
  /** Of each group that has terms to settle. */
  readonly sizes: ReadonlyMap<string, number>
}

export const planRegrading = Effect.fnUntraced(function* (regrading: Regrading, read: ReadLog) {
  const sizes = new Map<string, number>()
  const groupsToSettle = new Set<string>()
  const evaluatorNames = new Set<string>()
  const toolsInTerms = new Set<string>()
  const toolsCalled = new Set<string>()
  let [total, scorable] = [0, 0]
  yield* report({ type: "phase", name: "reading the run" })
  yield* Stream.runForEach(
    read("episodes"),
    Effect.fnUntraced(function* (episode) {
      const key = groupKey(episode)
      total++
      sizes.set(key, (sizes.get(key) ?? 0) + 1)
      const foreseen = yield* foresee(regrading, episode)
      if (!foreseen) return
      scorable++
      const { evaluators, terms } = foreseen.spec
      for (const evaluator of evaluators) evaluatorNames.add(nameOf(evaluator))
      for (const term of terms) if ("tool" in term && term.tool) toolsInTerms.add(term.tool)
      for (const message of episode.messages) {
        for (const call of callsIn(message)) {
          if (toolsInTerms.has(call.function.name)) toolsCalled.add(call.function.name)
        }
      }
      // One that was stored with such terms apart was played without its group.
      const hasGroup = regrading.manifest.command !== "eval" && !episode.groupTerms
      if (hasGroup && !groupsToSettle.has(key) && whatNeedsGroup(foreseen.task)) groupsToSettle.add(key)
    }),
  )
  if (scorable === 0) return yield* new BadInput({ message: "The run has no episode that can be scored." })
  const unknown = regrading.keep.find((name) => !evaluatorNames.has(name))
  if (unknown !== undefined) {
    return yield* new BadInput({
      message: `--keep: there is no evaluator "${unknown}".${suggest(unknown, [...evaluatorNames])}`,
    })
  }
  for (const tool of toolsInTerms.difference(toolsCalled))
    yield* notify(`Warning: a term names the tool "${tool}", which no episode called.`)
  return { total, sizes: new Map([...sizes].filter(([key]) => groupsToSettle.has(key))) } satisfies Plan
})
