/** TRL's `GRPOTrainer`, through `tiltyard.adapters.trl_main`. Our settings are defaults, so any flag of TRL's wins. */
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { deriveSeed, epochs } from "../../core/random.ts"
import type { Settings } from "../../core/run/settings.ts"
import { flagValue, withoutFlag } from "./flags.ts"
import { CHECKPOINT_EVERY, type Launching, longestResponse, type OutsideTrainer, refuse } from "./launch.ts"

const LOSS_TYPES = { "token-mean": "dapo", "seq-mean-token-mean": "grpo", "seq-mean-token-sum-norm": "dr_grpo" }

export const trl: OutsideTrainer = Effect.fnUntraced(function* (launching) {
  const { settings, model, training, heldOut, folder, resumes, overrides } = launching
  const { engine, steps, groups, groupSize, miniBatches, evaluateEvery, checkpointEvery = CHECKPOINT_EVERY } = settings
  if (steps === 0) return yield* refuse("TRL cannot take 0 steps. To score without training, use `tiltyard eval`.")
  if (!["local", "vllm"].includes(engine)) {
    return yield* refuse(`--engine: TRL samples with its own model (local) or with vllm, not with ${engine}.`)
  }
  if (settings.engineUrl) return yield* refuse("--engine-url: give TRL its own --vllm_server_base_url after `--`.")
  if (flagValue(overrides, "--config") !== undefined) {
    return yield* refuse("TRL reads one --config, and Tiltyard writes it. Give TRL's settings as flags after `--`.")
  }
  const [count, accelerate] = [flagValue(overrides, "--num_processes"), flagValue(overrides, "--config_file")]
  if (accelerate !== undefined && count === undefined) {
    return yield* refuse("Give --num_processes beside --config_file: the batch is divided by it.")
  }

  const processes = Number(count ?? 1)
  const share = (groups * groupSize) / miniBatches / processes
  const perDevice = Number(
    flagValue(overrides, "--per_device_train_batch_size") ?? [4, 2].find((rows) => share % rows === 0) ?? 1,
  )
  if (![processes, perDevice, share / perDevice].every((each) => Number.isInteger(each) && each > 0)) {
    return yield* refuse(
      `TRL cannot split a step's ${groups * groupSize} episodes evenly: miniBatches is ${miniBatches}, ` +
        `--num_processes ${processes} and --per_device_train_batch_size ${perDevice}.`,
    )
  }

  const [tasksFile, configFile, modelFolder] = ["tasks.json", "config.json", join(folder, "model")]
  // The rows of every step, as the local trainer draws them. TRL would drop those that do not fill its last batch.
  const order = epochs(training, deriveSeed(settings.seed, "training")).take(steps * groups)
  const tasks = { training: order.map(({ id }) => id).toArray(), heldOut: heldOut.map(({ id }) => id) }
  const config = {
    tasks: join(folder, tasksFile),
    model_folder: modelFolder,
    processes,
    resumes,
    held_out_samples: settings.samples,
    held_out_every: evaluateEvery,
    model_name_or_path: model,
    output_dir: join(folder, "checkpoints"),
    save_steps: checkpointEvery * miniBatches,
    save_total_limit: settings.keepCheckpoints,
    logging_steps: 1,
    disable_tqdm: true,
    seed: settings.seed,
    shuffle_dataset: false,
    max_steps: steps * miniBatches,
    num_generations: groupSize,
    generation_batch_size: groups * groupSize,
    per_device_train_batch_size: perDevice,
    gradient_accumulation_steps: share / perDevice,
    temperature: settings.sampling.temperature,
    max_completion_length: longestResponse(launching),
    use_vllm: engine === "vllm",
    vllm_mode: settings.placement === "async" ? "server" : "colocate",
    use_cpu: settings.device === "cpu",
    ...learning(settings),
  }

  const ownConfig = accelerate ? ["--config_file", accelerate] : []
  const launcher =
    count === undefined ? [] : ["-m", "accelerate.commands.launch", "--num_processes", count, ...ownConfig]
  const rest = withoutFlag(withoutFlag(overrides, "--num_processes"), "--config_file")
  return {
    files: { [tasksFile]: JSON.stringify(tasks), [configFile]: `${JSON.stringify(config, null, 2)}\n` },
    words: [...launcher, "-m", "tiltyard.adapters.trl_main", "--config", join(folder, configFile), ...rest],
    env: { TRL_EXPERIMENTAL_SILENCE: "1" },
    caveats: caveatsOf(launching),
    modelFolder,
  }
})

const learning = (settings: Settings) => ({
  scale_rewards: ["dr_grpo", "rloo"].includes(settings.algorithm) ? "none" : "group",
  loss_type: LOSS_TYPES[settings.lossAggregation],
  epsilon: settings.clipLow,
  epsilon_high: settings.clipHigh,
  beta: settings.kl,
  use_bias_correction_kl: false,
  vllm_importance_sampling_correction: settings.importanceSampling !== "off",
  vllm_importance_sampling_mode: settings.importanceSampling === "sequence" ? "sequence_truncate" : "token_truncate",
  vllm_importance_sampling_clip_max: settings.importanceCap,
  learning_rate: settings.learningRate,
  lr_scheduler_type: "constant",
  adam_beta1: settings.momentum,
  disable_dropout: true,
  use_peft: settings.loraRank > 0,
  lora_r: settings.loraRank,
  lora_alpha: 2 * settings.loraRank,
  lora_dropout: 0,
  lora_target_modules: "all-linear",
  top_layers: settings.topLayers,
})

function caveatsOf({ settings, given, resumes }: Launching): Array<string> {
  const { placement, algorithm, refills, miniBatches, device = "cpu" } = settings
  return [
    "TRL saves nothing when it is stopped: --resume plays again all steps since its last checkpoint.",
    "TRL takes no images from a rollout_func, so an episode with one stops the run.",
    placement === "async" &&
      "TRL never samples while it trains, so nothing is stale. With --engine vllm, async puts vLLM in a server of its own.",
    algorithm === "rloo" && "Under rloo, TRL's advantages are smaller by the factor (groupSize - 1) / groupSize.",
    refills > 0 && "TRL does not replace a group whose rewards are all equal, so refills is ignored.",
    miniBatches > 1 && "TRL's mini-batches split groups, and it does not cap the ratio of a negative advantage at 3.",
    given.has("microBatchTokens") && "microBatchTokens is ignored. Give TRL --per_device_train_batch_size.",
    given.has("saveEvery") && "saveEvery is ignored: the model is written after the last step.",
    device !== "cpu" && "device is ignored. TRL picks its own, from CUDA_VISIBLE_DEVICES.",
    resumes && given.has("learningRate") && "A run that TRL resumes keeps the learning rate of its checkpoint.",
  ].filter((caveat) => caveat !== false)
}
