/** Launches veRL's `main_ppo`, unpatched, with Tiltyard as its agent loop. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { isLoopback } from "../../core/http/guard.ts"
import type { Task } from "../../core/task/task.ts"
import { commandLine } from "./hydra.ts"
import { enoughForAStep, jsonLines, type Launching, type OutsideTrainer, refuse } from "./launch.ts"
import { FILES, overridesFor, type Shape, shapeOf } from "./verl-overrides.ts"

const ROLLOUTS: Readonly<Record<string, string>> = { local: "vllm", vllm: "vllm", sglang: "sglang" }

const AGENT_LOOP = "- name: tiltyard\n  _target_: tiltyard.adapters.verl.TiltyardAgentLoop\n"

export const verl: OutsideTrainer = Effect.fnUntraced(function* (launching) {
  const { settings, model, training, heldOut, folder, overrides } = launching
  const shape = shapeOf(launching)
  const { steps, groups } = shape
  const rollout = ROLLOUTS[settings.engine]
  if (!rollout) return yield* refuse(`--engine: veRL samples with vllm or sglang, not with ${settings.engine}.`)
  if (settings.engineUrl) return yield* refuse("--engine-url: veRL starts engines of its own.")
  if (groups % settings.miniBatches !== 0) {
    return yield* refuse(`veRL needs groups (${groups}) to be a multiple of miniBatches (${settings.miniBatches}).`)
  }
  if (shape.nodes > 1 && isLoopback(settings.host)) {
    return yield* refuse("veRL's other nodes cannot reach Tiltyard on loopback. Add --host 0.0.0.0.")
  }
  // No escape survives: veRL resolves its settings and then reads them again, and `datasets` fills in variables.
  const interpolated = [model, folder].find((path) => path.includes("$"))
  if (interpolated) return yield* refuse(`veRL cannot take a path with "$" in it: ${interpolated}`)

  // veRL leaves out what does not fill a step, and wants rows to validate on even when it will not.
  const copies = enoughForAStep(launching, groups)
  return {
    files: {
      [FILES.training]: rows(copies, false),
      [FILES.validation]: rows(heldOut.length > 0 ? heldOut : training.slice(0, 1), true),
      [FILES.agentLoop]: AGENT_LOOP,
    },
    words: ["-m", "verl.trainer.main_ppo", ...commandLine(overridesFor(launching, shape, rollout), overrides)],
    env: { RAY_RUNTIME_ENV_HOOK: "tiltyard.adapters.verl_ray.share_variables" },
    caveats: caveatsOf(launching, shape),
    modelFolder: join(folder, FILES.checkpoints, `global_step_${steps}`, "actor"),
  }
})

/** The prompt is only a label, since the service writes the real one. */
const rows = (tasks: ReadonlyArray<Task>, validation: boolean): string =>
  jsonLines(
    tasks.map(({ id }, index) => ({
      data_source: "tiltyard",
      prompt: [{ role: "user", content: id }],
      extra_info: { index, task: id, validation },
    })),
  )

function caveatsOf({ settings, given }: Launching, { theirs, isV1, mode }: Shape): Array<string> {
  const { refills, lossAggregation, miniBatches, topLayers, placement, maxStaleness } = settings
  const isAsync = mode !== "sync"
  const loosened = [...theirs.keys()].find((key) => /max_off_policy_|num_warmup_batches|custom_sampler/.test(key))
  const sentences = [
    "The seed decides the order of rows, but not what veRL's engines sample.",
    "A gap between the trainer's log-probabilities and the engine's does not stop veRL. Watch its training/rollout_probs_diff_mean.",
    "veRL saves its weights in shards. `python -m verl.model_merger merge` makes a model of them.",
    isAsync &&
      "An episode is recorded under the step at which veRL asked for it, and all of a turn's tokens get the oldest version that sampled in it.",
    isAsync &&
      maxStaleness > 1 &&
      `veRL's rollout runs one step ahead, not ${maxStaleness}. Only slow groups use the rest of maxStaleness.`,
    isAsync && loosened && `With your ${loosened}, maxStaleness may not hold.`,
    !isAsync && placement === "async" && "With your overrides veRL trains synchronously, whatever the placement.",
    isV1 && refills > 0 && `veRL replaces groups of equal rewards until the step is full, not just ${refills} times.`,
    !isV1 && refills > 0 && "veRL's v0 trainer does not replace groups of equal rewards.",
    !isV1 &&
      "veRL's v0 trainer demands a row for a fault. It is masked and has its group's mean, but counts in the group's deviation and size.",
    lossAggregation !== "token-mean" &&
      `With ${lossAggregation}, veRL counts faults among the rows that it divides by.`,
    miniBatches > 1 && "veRL's mini-batches may split a group, and each is averaged on its own.",
    topLayers !== undefined && "veRL trains every layer, whatever topLayers says.",
    ["device", "engineDevices"].some((key) => given.has(key)) &&
      "Ray picks the GPUs, so device is ignored and engineDevices is only counted. Narrow them with CUDA_VISIBLE_DEVICES.",
  ]
  return sentences.filter((each) => typeof each === "string")
}
