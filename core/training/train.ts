/**
 * The training loop, for both placements: the rollout runs as many steps ahead of the trainer as staleness allows.
 * Episodes are asked for only once nothing but an update stands between them and their weights, so one that holds
 * an environment never waits for one that has none.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { Engine } from "../episode/engine.ts"
import { BadInput, type RunFailed } from "../errors.ts"
import { notify, report, waitingFor } from "../progress.ts"
import { deriveSeed, epochs } from "../random.ts"
import { usageBetween } from "../rollout/usage.ts"
import type { StepRecord } from "../run/record.ts"
import { makeRecorder } from "../run/recorder.ts"
import { RunStore } from "../run/run-store.ts"
import type { Settings } from "../run/settings.ts"
import type { TrainSummary } from "../run/summary.ts"
import type { TaskSet } from "../task/task.ts"
import { traced } from "../tracing.ts"
import type { Group } from "./batch.ts"
import { makeCheckpoints } from "./checkpoints.ts"
import { playGroups } from "./groups.ts"
import { type Plan, planTraining } from "./plan.ts"
import { oldestAllowed, Published, stalenessBound } from "./staleness.ts"
import { Trainer } from "./trainer.ts"
import { update } from "./update.ts"
import { warmStart } from "./warm-start.ts"

const IDLE_STEPS_BEFORE_NOTICE = 3

const seconds = Effect.map(Clock.currentTimeMillis, (millis) => millis / 1000)

export const train = Effect.fnUntraced(function* (taskSet: TaskSet, settings: Settings) {
  const [engine, trainer, store] = [yield* Engine, yield* Trainer, yield* RunStore]
  const { checkpoint } = store.past
  const plan = yield* planTraining(taskSet, settings, checkpoint?.step)
  if (engine.kind === "chat") return yield* new BadInput({ message: "A chat engine gives no tokens to train on." })
  if (plan.heldOut.length === 0) yield* notify(`${taskSet.name} holds no rows out, so only training rewards are shown.`)
  const checkpoints = yield* makeCheckpoints(settings)

  if (checkpoint) {
    yield* trainer.restore(checkpoint.folder).pipe(waitingFor("the checkpoint to load"))
  } else {
    yield* report({ type: "phase", name: "warm start", total: plan.episodes })
    yield* warmStart(plan.demonstrations, engine, settings)
    yield* checkpoints.reach(0, 0)
  }
  const outcome = yield* Effect.scoped(reinforce(plan, settings, checkpoints.reach))
  const places = { run: store.folder, model: store.modelFolder }
  const summary: TrainSummary = { ...places, steps: settings.steps, seconds: yield* checkpoints.seconds, ...outcome }
  yield* store.finish(summary)
  return summary
}, Effect.scoped)

const reinforce = Effect.fnUntraced(function* (
  plan: Plan,
  settings: Settings,
  reach: (step: number, position: number) => Effect.Effect<void, RunFailed>,
) {
  const [trainer, store, recorder] = [yield* Trainer, yield* RunStore, yield* makeRecorder(settings)]
  const { steps } = settings
  const { step: first = 0, position = 0 } = store.past.checkpoint ?? {}
  const bound = stalenessBound(settings)
  const order = epochs(plan.training, deriveSeed(settings.seed, "training")).drop(position)
  const published = new Published(first)
  const heldOut = [...store.past.heldOut]
  const ahead: Array<Fiber.Fiber<{ groups: Array<Group>; rolloutSeconds: number }, RunFailed>> = []
  let { updates } = store.past
  let idleSteps = 0

  const phase = (name: string) => report({ type: "phase", name, total: plan.episodes })
  const publish = (step: number) =>
    traced("publish", { step }, trainer.publish(step, store.folder)).pipe(waitingFor("the engine to take new weights"))
  const save = Effect.suspend(() => trainer.save(store.modelFolder)).pipe(waitingFor("the model to be saved"))

  const begin = Effect.fnUntraced(function* (step: number) {
    if (step > steps) return
    const tasks = Array.from({ length: settings.groups }, () => order.next().value ?? []).flat()
    const notBefore = published.reached(oldestAllowed(step, bound))
    const playing = playGroups(recorder.rollout, { step, tasks, spares: plan.training, notBefore }, settings)
    const timed = Effect.all([Effect.andThen(notBefore, seconds), Effect.zip(playing, seconds)], { concurrency: 2 })
    const played = Effect.map(timed, ([from, [groups, to]]) => ({ groups, rolloutSeconds: Math.max(0, to - from) }))
    ahead.push(yield* Effect.forkScoped(played))
  })

  const awaitsMeasuring = (step: number) => plan.evaluations.has(step) && !heldOut.some((score) => score.step === step)
  const measure = Effect.fnUntraced(function* (step: number) {
    if (!awaitsMeasuring(step)) return
    // After the groups that need only older weights, and before those that need the same.
    const turn = { notBefore: published.reached(step), rank: step + bound + 0.5 }
    const score = (yield* recorder.measure(plan.heldOut, step, turn)).of(plan.heldOut)
    if (!score) return
    heldOut.push({ step, ...score })
    yield* store.append("held-out", { step, ...score })
    yield* report({ type: "heldOut", step, ...score })
  })

  yield* publish(first)
  let measuring = yield* Effect.forkScoped(measure(first))
  /** All its tokens must come from one version, so no update goes ahead of it. */
  const finishMeasuring = (step: number) =>
    Effect.andThen(awaitsMeasuring(step) ? phase(`held-out at step ${step}`) : Effect.void, Fiber.join(measuring))
  for (let step = first + 1; step <= Math.min(steps, first + 1 + bound); step++) yield* begin(step)
  let since = recorder.rollout.read()

  for (let step = first + 1, next = ahead.shift(); next; step++, next = ahead.shift()) {
    const asked = yield* seconds
    yield* finishMeasuring(step - 1)
    const heldOutSeconds = (yield* seconds) - asked
    yield* phase(`step ${step}/${steps}`)
    const { groups, rolloutSeconds } = yield* Fiber.join(next)
    const given = yield* seconds
    measuring = yield* Effect.forkScoped(measure(step))
    yield* begin(step + 1 + bound)

    yield* phase(`step ${step}/${steps}, updating`)
    const learnt = yield* update(groups, step, settings)
    const updateSeconds = (yield* seconds) - given
    yield* publish(step)
    const now = recorder.rollout.read()
    const line: StepRecord = {
      step,
      ...learnt,
      heldOutSeconds,
      rolloutSeconds,
      updateSeconds,
      ...usageBetween(since, now, given - asked),
    }
    since = now
    yield* published.advance
    yield* store.append("steps", line)
    yield* reach(step, position + (step - first) * settings.groups)
    yield* report({ type: "step", steps, ...line })

    if (learnt.trainedOn > 0) updates++
    idleSteps = learnt.trainedOn > 0 ? 0 : idleSteps + 1
    if (idleSteps === IDLE_STEPS_BEFORE_NOTICE) yield* notify(nothingToLearn(learnt.reward))
    if (step < steps && step % settings.saveEvery === 0) yield* save
  }
  yield* phase("saving the model")
  yield* save
  yield* finishMeasuring(steps)
  return { updates, heldOut, ...recorder.counts() }
})

const nothingToLearn = (reward: number | null): string =>
  `For ${IDLE_STEPS_BEFORE_NOTICE} steps every group's rewards were equal, so there was nothing to learn from. ` +
  (reward === 0 ? "Try easier rows, a larger model or a warm start." : "The rows may be too easy.")
