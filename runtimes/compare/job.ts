/** Compares two runs, or two steps of a training run, from their stored episodes. */

import { existsSync, realpathSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { BadInput } from "../../core/errors.ts"
import { notify } from "../../core/progress.ts"
import { type Paired, pairUp, Side } from "../../core/run/comparison.ts"
import type { Manifest } from "../../core/run/record.ts"
import { readLog, readManifest, readStored } from "../run/reading.ts"
import { hadSameTasks, unfairness } from "./fairness.ts"

export interface CompareOptions {
  /** Of a training run. By default its last held-out step, or its first if both runs are the same. */
  readonly beforeStep?: number | undefined
  /** Of a training run. By default its last held-out step. */
  readonly afterStep?: number | undefined
}

interface Source {
  readonly run: string
  /** `null` unless it is a training run. */
  readonly step: number | null
}

export interface Comparison extends Paired {
  readonly before: Paired["before"] & Source
  readonly after: Paired["after"] & Source
  /** What may make the pairing unfair. */
  readonly warnings: ReadonlyArray<string>
}

/** `usual` is which of its held-out steps is taken if none is asked for. */
const sourceOf = Effect.fnUntraced(function* (run: string, asked: number | undefined, usual: "first" | "last") {
  const manifest = yield* readManifest(run)
  if (manifest.command !== "train") {
    if (asked === undefined) return { run, step: null, manifest }
    return yield* new BadInput({ message: `${run} was made by \`${manifest.command}\`, so it has no steps.` })
  }
  const steps = (yield* Stream.runCollect(readLog(run, "held-out"))).map(({ step }) => step)
  const step = asked ?? steps.at(usual === "first" ? 0 : -1)
  if (step !== undefined && steps.includes(step)) return { run, step, manifest }
  const message =
    steps.length > 0
      ? `${run} has no held-out score at step ${step}. It has those of ${steps.join(", ")}.`
      : `${run} has no held-out score. Run \`tiltyard eval\` on its model, and compare that.`
  return yield* new BadInput({ message })
})

const readSide = Effect.fnUntraced(function* ({ run, step }: Source) {
  const side = new Side()
  yield* readStored(run).pipe(
    Stream.filter((episode) => step === null || (episode.split === "heldOut" && episode.step === step)),
    Stream.runForEach((episode) => Effect.sync(() => side.add(episode))),
  )
  return side
})

const isUnfinished = (run: string, { command }: Manifest) =>
  command === "eval" && !existsSync(join(run, "summary.json"))

export const compareJob = Effect.fnUntraced(function* (first: string, second: string, options: CompareOptions = {}) {
  const { manifest: ofAfter, ...after } = yield* sourceOf(second, options.afterStep, "last")
  const isOneRun = existsSync(first) && realpathSync(first) === realpathSync(second)
  const { manifest: ofBefore, ...before } = yield* sourceOf(first, options.beforeStep, isOneRun ? "first" : "last")
  if (isOneRun && before.step === after.step) {
    const what = after.step === null ? second : `step ${after.step} of ${second}`
    return yield* new BadInput({ message: `That compares ${what} with itself. Give two runs, or two held-out steps.` })
  }
  const paired = pairUp(yield* readSide(before), yield* readSide(after))
  if (!paired) {
    const names =
      ofBefore.tasks === ofAfter.tasks ? "" : ` One is of ${ofBefore.tasks}, and the other of ${ofAfter.tasks}.`
    return yield* new BadInput({ message: `No task is scored in both ${first} and ${second}.${names}` })
  }
  const otherPrompts = hadSameTasks(ofBefore, ofAfter) ? [] : paired.otherPrompts
  const unfinished = [
    ...(isUnfinished(first, ofBefore) ? [first] : []),
    ...(isUnfinished(second, ofAfter) ? [second] : []),
  ]
  const warnings = [
    ...unfairness(ofBefore, ofAfter, otherPrompts),
    ...unfinished.map((run) => `${run} has not finished, and the episodes that end first are no fair sample.`),
  ]
  yield* Effect.forEach(warnings, (warning) => notify(`Warning: ${warning}`))
  const sides = { before: { ...before, ...paired.before }, after: { ...after, ...paired.after } }
  return { ...paired, ...sides, otherPrompts, warnings } satisfies Comparison
})
