/** The training loop: roll out, update, and now and then measure and save. */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Engine } from "../episode/engine.ts"
import type { Episode } from "../episode/episode.ts"
import { BadInput, RunFailed } from "../errors.ts"
import { notify, report, waitingFor } from "../progress.ts"
import { deriveSeed, epochs } from "../random.ts"
import { requestsFor } from "../rollout/request.ts"
import { makeRecorder } from "../run/recorder.ts"
import { RunStore } from "../run/run-store.ts"
import type { Settings } from "../run/settings.ts"
import type { HeldOutScore, TrainSummary } from "../run/summary.ts"
import type { TaskSet } from "../task/task.ts"
import { sum } from "./advantages.ts"
import { type Batch, makeBatch } from "./batch.ts"
import { planTraining } from "./plan.ts"
import { Trainer } from "./trainer.ts"
import { warmStart } from "./warm-start.ts"

/** Rounding, even in bfloat16, stays far below this mean gap. Tokens that differ do not. */
const MOST_LOGPROB_GAP = 0.1
const IDLE_STEPS_BEFORE_NOTICE = 3

export const train = Effect.fnUntraced(function* (taskSet: TaskSet, settings: Settings) {
  const { steps, groups, groupSize } = settings
  const plan = yield* planTraining(taskSet, settings)
  const [engine, trainer, store] = [yield* Engine, yield* Trainer, yield* RunStore]
  if (engine.kind === "chat") return yield* new BadInput({ message: "A chat engine gives no tokens to train on." })
  const recorder = yield* makeRecorder(settings)
  const started = yield* Clock.currentTimeMillis
  const order = epochs(plan.training, deriveSeed(settings.seed, "training"))
  const heldOut: Array<HeldOutScore> = []
  let updates = 0
  let idleSteps = 0

  const phase = (name: string) => report({ type: "phase", name, total: plan.episodes })

  const measure = Effect.fnUntraced(function* (step: number) {
    if (!plan.evaluations.has(step)) return
    yield* phase(`held-out at step ${step}`)
    const score = (yield* recorder.measure(plan.heldOut, step)).interval()
    if (!score) return
    heldOut.push({ step, ...score })
    yield* store.append("held-out", { step, ...score })
    yield* report({ type: "heldOut", step, ...score })
  })

  const takeStep = Effect.fnUntraced(function* (step: number) {
    yield* phase(`step ${step}/${steps}`)
    const tasks = Array.from({ length: groups }, () => order.next().value ?? []).flat()
    const requests = requestsFor(tasks, { ...settings, step, samples: groupSize })
    const [rolling, episodes] = yield* Effect.timed(Stream.runCollect(recorder.play(requests)))
    const batch = makeBatch(episodes)
    yield* phase(`step ${step}/${steps}, updating`)
    const [updating, metrics] = yield* Effect.timed(update(batch, step, settings))

    const reward = meanReward(episodes)
    yield* store.append("steps", {
      step,
      reward,
      faults: episodes.filter(({ fault }) => fault).length,
      trainedOn: batch.rows.length,
      sampledTokens: batch.tokens,
      rolloutSeconds: Duration.toSeconds(rolling),
      updateSeconds: Duration.toSeconds(updating),
      ...metrics,
    })
    yield* report({ type: "step", step, steps, reward })
    if (metrics) updates++
    idleSteps = metrics ? 0 : idleSteps + 1
    if (idleSteps === IDLE_STEPS_BEFORE_NOTICE) yield* notify(nothingToLearn(reward))
  })

  const save = Effect.gen(function* () {
    yield* phase("saving the model")
    yield* trainer.save(store.modelFolder).pipe(waitingFor("the model to be saved"))
  })

  if (plan.heldOut.length === 0) yield* notify(`${taskSet.name} holds no rows out, so only training rewards are shown.`)
  yield* report({ type: "phase", name: "warm start", total: plan.episodes })
  yield* warmStart(plan.demonstrations, engine, settings)
  for (let step = 0; step <= steps; step++) {
    if (step > 0) yield* takeStep(step)
    if (step === steps || (step > 0 && step % settings.saveEvery === 0)) yield* save
    yield* measure(step)
  }

  const seconds = ((yield* Clock.currentTimeMillis) - started) / 1000
  const places = { run: store.folder, model: store.modelFolder }
  const summary: TrainSummary = { ...places, steps, updates, seconds, heldOut, ...recorder.counts() }
  yield* store.finish(summary)
  return summary
})

const update = Effect.fnUntraced(function* (batch: Batch, version: number, { learningRate, sampling }: Settings) {
  if (batch.rows.length === 0) return undefined
  const trainer = yield* Trainer
  const options = { version, learningRate, temperature: sampling.temperature }
  const metrics = yield* trainer.reinforce(batch, options).pipe(waitingFor("the trainer"))
  if (metrics.meanLogprobGap <= MOST_LOGPROB_GAP) return metrics
  const gap = metrics.meanLogprobGap.toFixed(3)
  return yield* new RunFailed({
    message: `At step ${version} the trainer's log-probabilities differ from the engine's by ${gap} a token, so they do not see the same tokens or weights.`,
  })
})

function meanReward(episodes: ReadonlyArray<Episode>): number | null {
  const rewards = episodes.flatMap(({ reward }) => reward ?? [])
  return rewards.length > 0 ? sum(rewards) / rewards.length : null
}

const nothingToLearn = (reward: number | null): string =>
  `For ${IDLE_STEPS_BEFORE_NOTICE} steps every group's rewards were equal, so there was nothing to learn from. ` +
  (reward === 0 ? "Try easier rows, a larger model or a warm start." : "The rows may be too easy.")
