/** The local engine and trainer beside TRL's `GRPOTrainer`, on the quickstart. Its words are `[GROUPS [STEPS]]`. */
import { mkdtempDisposableSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import type { Toolset } from "../core/episode/toolset.ts"
import { deriveSeed, epochs } from "../core/random.ts"
import type { ExportedEpisode } from "../core/run/record.ts"
import type { Task } from "../core/task/task.ts"
import { type Platform, platform } from "../runtimes/platform.ts"
import { median, peakMegabytes } from "./measuring.ts"
import { peakOfChild } from "./processes.ts"
import { print, publish } from "./report.ts"
import { gradientErrors, TOLERANCE } from "./trainer/gradients.ts"
import { quickstart, readLog, trainInTurns, warmRun } from "./trainer/ours.ts"
import { rateOf, type Step, samePrompts, speedTable, withRange, workTable } from "./trainer/steps.ts"
import { startBesideTrl } from "./trainer/trl.ts"

const words = process.argv.slice(2)
const [groups = 1, steps = 5] = words.map(Number)
const run = <A, E>(work: Effect.Effect<A, E, Platform>) => Effect.runPromise(Effect.provide(work, platform))

function rowForTrl(task: Task) {
  const { instruction, files = {} } = task.spec()
  const { to, file, other } = task.row
  return { prompt: instruction, files: Object.keys(files), wanted: [`${to}/${file}`, other] }
}

using scratch = mkdtempDisposableSync(join(tmpdir(), "tiltyard-bench-"))
const [warm, out] = [await run(warmRun), join(scratch.path, "run")]
const job = await run(quickstart({ model: join(warm, "model"), warmStart: { steps: 0 }, groups, steps, out }))
const settings = { ...job.settings, out: join(scratch.path, "trl") }

async function race() {
  const training = job.taskSet.tasks.filter(({ split }) => split === "train")
  const order = epochs(training, deriveSeed(settings.seed, "training")).take(steps * groups)
  const [rows, limits] = [order.map(rowForTrl).toArray(), training[0]?.spec().limits]
  using trl = await startBesideTrl("stepping.py")
  await trl.ask({ settings, rows, limits, tools: readLog<Toolset>(warm, "toolsets")[0]?.tools })

  const theirs = { name: "TRL", steps: [] as Step[], peakBytes: 0 }
  let peakBytes = 0
  const { seconds, updates } = await run(
    trainInTurns(job, scratch.path, async (weights) => {
      console.error(`TRL's step ${theirs.steps.length + 1} of ${steps}`)
      theirs.steps.push(await trl.ask<Step>(weights))
      theirs.peakBytes = peakOfChild("stepping.py")
      peakBytes = peakOfChild("tiltyard.local") + peakMegabytes() * 2 ** 20
    }),
  )
  const played = Map.groupBy(readLog<ExportedEpisode>(out, "episodes"), ({ step }) => step)
  const episodesOf = (step: number) =>
    (played.get(step) ?? []).flatMap(({ reward, sequences }) => sequences.map((each) => ({ ...each, reward })))
  const own = seconds.map((each, at) => ({ ...each, episodes: episodesOf(at + 1) }))
  return { ours: { name: "Tiltyard", steps: own, peakBytes }, theirs, updates, played }
}

const { ours, theirs, updates, played } = await race()
const leads = theirs.steps.map((step, at) => (ours.steps.map(rateOf)[at] ?? Number.NaN) / rateOf(step))
const lead = `In ${steps} steps of ${groups * settings.groupSize} episodes, Tiltyard did ${withRange(leads, 1)} times TRL's episodes a second.`
const speeds = [speedTable([ours, theirs]), workTable([ours, theirs]), lead]

function fail(reason: string, ...blocks: Array<string>): never {
  print(...speeds, ...blocks)
  throw new Error(reason)
}

if (!samePrompts(ours, theirs)) fail("The two sides were not given the same prompts.")
// LoRA starts with one of its two factors at zero, so the first update gives the other no gradient.
const last = updates.slice(1).at(-1) ?? fail("Gradients are compared at an update after the first. Give more steps.")
const errors = Object.values(await gradientErrors(last, played.get(last.step) ?? [], settings))
const worst = Math.max(...errors)
const gradients =
  `On one batch, the gradients of the ${errors.length} tensors that train differ from TRL's by ` +
  `${median(errors).toExponential(1)} of their norm at the median, and ${worst.toExponential(1)} at most.`
if (!(worst <= TOLERANCE)) fail(`A gradient differs from TRL's by more than ${TOLERANCE}.`, gradients)
if (words.length > 0) print(...speeds, gradients)
else publish("trainer", ...speeds, gradients)
