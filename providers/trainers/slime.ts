/** slime's own `train.py` or `train_async.py`, through `tiltyard.adapters.slime_main`. Of a flag given twice, the last counts. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { isLoopback } from "../../core/http/guard.ts"
import type { Settings } from "../../core/run/settings.ts"
import { whatNeedsGroup } from "../../core/task/scoring.ts"
import type { Task } from "../../core/task/task.ts"
import { flagValue } from "./flags.ts"
import {
  CHECKPOINT_EVERY,
  enoughForAStep,
  jsonLines,
  type Launching,
  longestResponse,
  type OutsideTrainer,
  refuse,
} from "./launch.ts"

type Flags = Record<string, string | number | boolean | ReadonlyArray<string>>

/** slime's own rewards would replace ours, or need what the adapter does not pass on. */
const REFUSED = ["--group-rm", "--reward-key", "--use-rollout-routing-replay"]

const isFullyAsync = (overrides: Launching["overrides"]) =>
  flagValue(overrides, "--rollout-function-path")?.includes("fully_async") === true

function splitsGroups({ overrides, settings }: Launching): string | undefined {
  if (flagValue(overrides, "--partial-rollout") !== undefined) return "under --partial-rollout"
  if (isFullyAsync(overrides)) return "in its fully asynchronous rollout"
  const isNarrow = Number(flagValue(overrides, "--sglang-server-concurrency")) < settings.groupSize
  return isNarrow ? "with a --sglang-server-concurrency below groupSize" : undefined
}

export const slime: OutsideTrainer = Effect.fnUntraced(function* (launching) {
  const { settings, model, heldOut, folder, resumes, overrides } = launching
  const { steps, groups, groupSize, miniBatches, placement, maxStaleness } = settings
  if (settings.engineUrl || !["local", "sglang"].includes(settings.engine)) {
    return yield* refuse("--engine: slime samples with SGLang servers that it starts itself.")
  }
  const refused = REFUSED.find((flag) => flagValue(overrides, flag) !== undefined)
  if (refused) return yield* refuse(`slime's ${refused} does not work with Tiltyard's episodes.`)
  const splitting = splitsGroups(launching)
  const needy = splitting && launching.training.values().map(whatNeedsGroup).find(Boolean)
  if (needy)
    return yield* refuse(
      `"${needy}" in the reward depends on the whole group, which slime does not play together ${splitting}.`,
    )
  if ((groups * groupSize) % miniBatches !== 0) {
    return yield* refuse(`slime cannot split a step's ${groups * groupSize} episodes into ${miniBatches} miniBatches.`)
  }

  const overlaps = placement === "async" && maxStaleness > 0
  const [checkpoints, modelFolder] = [join(folder, "checkpoints"), join(folder, "model")]
  // slime hands out fewer rows than it was asked for if the file has fewer.
  const repeats = enoughForAStep(launching, groups)
  const flags: Flags = {
    "custom-generate-function-path": "tiltyard.adapters.slime.generate",
    "custom-reward-post-process-path": "tiltyard.adapters.slime.post_process_rewards",
    "hf-checkpoint": model,
    "ref-load": model,
    save: checkpoints,
    "save-hf": modelFolder,
    "save-interval": settings.checkpointEvery ?? CHECKPOINT_EVERY,
    // Megatron would refuse a checkpoint that was made for another number of steps.
    ...(resumes && { load: checkpoints, "override-opt_param-scheduler": true }),
    colocate: placement === "colocated",
    // train_async.py samples the next batch while it trains, so the last before an update is this far behind.
    ...(overlaps && { "update-weights-interval": maxStaleness }),
    "prompt-data": join(folder, "training.jsonl"),
    "rollout-shuffle": true,
    "rollout-seed": settings.seed,
    "num-rollout": steps,
    "rollout-batch-size": groups,
    "n-samples-per-prompt": groupSize,
    "num-steps-per-rollout": flagValue(overrides, "--global-batch-size") === undefined && miniBatches,
    "rollout-temperature": settings.sampling.temperature,
    "rollout-max-response-len": longestResponse(launching),
    ...(heldOut.length > 0 && {
      "eval-prompt-data": ["held-out", join(folder, "held-out.jsonl")],
      "eval-interval": settings.evaluateEvery ?? Math.max(1, steps),
      "n-samples-per-eval-prompt": settings.samples,
    }),
    ...(launching.given.has("microBatchTokens") && {
      "use-dynamic-batch-size": true,
      "max-tokens-per-gpu": settings.microBatchTokens,
    }),
    ...learning(launching),
  }
  const words = Object.entries(flags).flatMap(([name, value]) =>
    value === false ? [] : [`--${name}`, ...(value === true ? [] : [value].flat().map(String))],
  )
  return {
    files: {
      "training.jsonl": rowsOf(repeats),
      ...(heldOut.length > 0 && { "held-out.jsonl": rowsOf(heldOut) }),
    },
    words: ["-m", "tiltyard.adapters.slime_main", overlaps ? "train_async.py" : "train.py", ...words, ...overrides],
    env: {},
    caveats: caveatsOf(launching, overlaps),
    modelFolder,
  }
})

/** The prompt is a list of messages because slime demands one for a vision model. It never reaches the model. */
const rowsOf = (tasks: ReadonlyArray<Task>) =>
  jsonLines(tasks.map(({ id }) => ({ input: [{ role: "user", content: id }], metadata: { task: id } })))

/** The default rate is LoRA's unless loraRank is 0, and slime trains the weights themselves. */
const FULL_RATE = 2e-6

const learning = ({ settings, given, overrides }: Launching): Flags => ({
  "advantage-estimator": "grpo",
  "disable-grpo-std-normalization": ["dr_grpo", "rloo"].includes(settings.algorithm),
  "calculate-per-token-loss": settings.lossAggregation !== "seq-mean-token-mean",
  "eps-clip": settings.clipLow,
  "eps-clip-high": settings.clipHigh,
  "eps-clip-c": 3,
  ...(settings.kl > 0 && { "use-kl-loss": true, "kl-loss-coef": settings.kl, "kl-loss-type": "low_var_kl" }),
  ...(settings.importanceSampling === "off" || overrides.includes("--use-rollout-logprobs")
    ? { "use-rollout-logprobs": true }
    : { "use-tis": true, "tis-clip": settings.importanceCap }),
  ...(settings.refills > 0 && {
    "dynamic-sampling-filter-path": "slime.rollout.filter_hub.dynamic_sampling_filters.check_reward_nonzero_std",
  }),
  // Megatron refuses the seed 0.
  seed: settings.seed + 1,
  lr: given.has("learningRate") ? settings.learningRate : FULL_RATE,
  "lr-decay-style": "constant",
  "weight-decay": 0,
  "adam-beta1": settings.momentum,
  "attention-dropout": 0,
  "hidden-dropout": 0,
})

function caveatsOf({ settings, given, heldOut, overrides }: Launching, overlaps: boolean): Array<string> {
  const { algorithm, placement, steps, evaluateEvery = steps, host } = settings
  const has = (flag: string) => flagValue(overrides, flag) !== undefined
  const ignored = (["loraRank", "topLayers"] satisfies Array<keyof Settings>).filter(
    (key) => given.has(key) && settings[key],
  )
  const nodes = Number(flagValue(overrides, "--actor-num-nodes") ?? 1)
  return [
    "slime saves nothing when it is stopped: --resume plays again all steps since its last checkpoint.",
    !has("--num-layers") &&
      "Megatron needs the model's shape after `--`: the MODEL_ARGS of its file in slime's scripts/models/.",
    placement === "async" &&
      !has("--rollout-num-gpus") &&
      !has("--rollout-external-engine-addrs") &&
      "Under async, slime needs --rollout-num-gpus after `--`.",
    nodes > 1 &&
      isLoopback(host) &&
      "Ray may start slime's rollout on another node, which reaches Tiltyard only with --host.",
    ignored.length > 0 &&
      `slime trains all weights in full, and ignores ${ignored.join(" and ")}. Check the learning rate.`,
    algorithm === "rloo" && "Under rloo, slime's advantages are smaller by the factor (groupSize - 1) / groupSize.",
    settings.lossAggregation === "seq-mean-token-sum-norm" &&
      "slime has no seq-mean-token-sum-norm, and divides the loss by the batch's tokens.",
    settings.importanceSampling === "sequence" && "slime's importance weights are per token, not per sequence.",
    settings.refills > 0 && "slime replaces groups whose rewards are all equal without limit, whatever refills says.",
    has("--partial-rollout") &&
      "Under --partial-rollout, maxStaleness is no bound, and an episode that is played afresh may repeat a call to a shared server.",
    isFullyAsync(overrides) &&
      "slime's fully asynchronous rollout has no bound on staleness, and only logs an error that should stop the run.",
    heldOut.length > 0 && overlaps && "train_async.py plays no held-out rows before the first step.",
    heldOut.length > 0 &&
      steps % evaluateEvery > 0 &&
      "slime plays no held-out rows after the last step, since evaluateEvery does not divide steps.",
    given.has("keepCheckpoints") && "slime keeps every checkpoint, and ignores keepCheckpoints.",
    given.has("saveEvery") && "saveEvery is ignored: the model is written with each checkpoint.",
    given.has("device") && "device is ignored. Ray places slime's workers.",
  ].filter((caveat) => caveat !== false)
}
