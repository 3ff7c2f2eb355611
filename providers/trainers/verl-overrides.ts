/** Tiltyard's settings in veRL's words. */
import { join } from "node:path"
import type { Settings } from "../../core/run/settings.ts"
import { type Value, valuesIn } from "./hydra.ts"
import { type Launching, longestResponse } from "./launch.ts"

/** In the trainer's folder. */
export const FILES = {
  training: "train.jsonl",
  validation: "validation.jsonl",
  agentLoop: "agent-loop.yaml",
  checkpoints: "checkpoints",
}

const ESTIMATORS = { grpo: "grpo", dr_grpo: "grpo", dapo: "grpo", rloo: "rloo" } as const
/** V1 pads nothing to it. */
const PROMPT_TOKENS = 8192
/** veRL's own default for one GPU's pass. */
const PASS_TOKENS = 16_384

type Overrides = Record<string, Value>

const under = (prefix: string, overrides: Overrides): Overrides =>
  Object.fromEntries(Object.entries(overrides).map(([key, value]) => [`${prefix}.${key}`, value]))

/** The settings that others follow from, with the user's overrides applied. */
export function shapeOf(launching: Launching) {
  const { settings, overrides } = launching
  const theirs = valuesIn(overrides)
  const count = (key: string, ours: number) => (/^\d+$/.test(theirs.get(key) ?? "") ? Number(theirs.get(key)) : ours)
  const isV1 = theirs.get("trainer.use_v1")?.toLowerCase() !== "false"
  const mode = theirs.get("trainer.v1.trainer_mode") ?? (settings.placement === "async" ? "separate_async" : "sync")
  return {
    theirs,
    isV1,
    nodes: Math.max(count("trainer.nnodes", 1), count("actor_rollout_ref.rollout.nnodes", 1)),
    mode: isV1 ? mode : "sync",
    steps: count("trainer.total_training_steps", settings.steps),
    groups: count("data.train_batch_size", settings.groups),
    promptTokens: count("data.max_prompt_length", settings.max_prompt_length ?? PROMPT_TOKENS),
    responseTokens: count("data.max_response_length", longestResponse(launching)),
  }
}

export type Shape = ReturnType<typeof shapeOf>

/** `rollout` is veRL's name for the engine. */
export function overridesFor(launching: Launching, shape: Shape, rollout: string): Overrides {
  const { settings, given, model, heldOut, folder, resumes } = launching
  const { steps, groups, promptTokens, responseTokens } = shape
  const { temperature, topP } = settings.sampling
  const measures = heldOut.length > 0
  // The `datasets` package reads a path as a glob.
  const dataset = (name: string) => join(folder, name).replace(/[*?[]/g, "[$&]")
  const passTokens = given.has("microBatchTokens") ? settings.microBatchTokens : PASS_TOKENS
  return {
    "hydra.run.dir": join(folder, "hydra"),
    ...under("data", {
      train_files: dataset(FILES.training),
      val_files: dataset(FILES.validation),
      train_batch_size: groups,
      max_prompt_length: promptTokens,
      max_response_length: responseTokens,
      seed: settings.seed,
      dataloader_num_workers: 0,
    }),
    ...under("actor_rollout_ref.model", { path: model, ...lora(settings, shape) }),
    ...under("actor_rollout_ref.rollout", {
      name: rollout,
      n: settings.groupSize,
      temperature,
      top_p: topP,
      seed: settings.seed,
      tensor_model_parallel_size: 1,
      ...under("val_kwargs", { n: settings.samples, temperature, top_p: topP, do_sample: true }),
      ...under("agent", { default_agent_loop: "tiltyard", agent_loop_config_path: join(folder, FILES.agentLoop) }),
    }),
    ...under("actor_rollout_ref.actor", {
      ppo_mini_batch_size: groups / settings.miniBatches,
      use_dynamic_bsz: true,
      ppo_max_token_len_per_gpu: Math.max(passTokens, promptTokens + responseTokens),
      ...under("optim", { lr: settings.learningRate, betas: [settings.momentum, 0.999], weight_decay: 0 }),
    }),
    ...objective(settings),
    ...placement(settings, shape),
    ...under("trainer", {
      total_training_steps: steps,
      // veRL also stops at its last epoch, and each has at least one step.
      total_epochs: steps,
      val_before_train: measures,
      test_freq: measures ? (settings.evaluateEvery ?? steps) : -1,
      save_freq: settings.checkpointEvery ?? settings.saveEvery,
      max_actor_ckpt_to_keep: settings.keepCheckpoints,
      default_local_dir: join(folder, FILES.checkpoints),
      resume_mode: resumes ? "auto" : "disable",
      project_name: "tiltyard",
      experiment_name: settings.algorithm,
      logger: ["console"],
    }),
  }
}

function lora({ loraRank }: Settings, { theirs }: Shape): Overrides {
  if (loraRank === 0) return {}
  const prefix = theirs.get("model_engine") === "megatron" ? "lora." : "lora_"
  // Only merged weights reach engines that have GPUs of their own.
  return { [`${prefix}rank`]: loraRank, [`${prefix}alpha`]: 2 * loraRank, "lora.merge": true }
}

const objective = (settings: Settings): Overrides => ({
  ...under("algorithm", {
    adv_estimator: ESTIMATORS[settings.algorithm],
    norm_adv_by_std_in_grpo: settings.algorithm !== "dr_grpo",
    ...(settings.refills > 0 && under("filter_groups", { enable: true, metric: "task_reward" })),
    ...under(
      "rollout_correction",
      settings.importanceSampling === "off"
        ? { bypass_mode: true }
        : { rollout_is: settings.importanceSampling, rollout_is_threshold: settings.importanceCap },
    ),
  }),
  ...under("actor_rollout_ref.actor", {
    clip_ratio_low: settings.clipLow,
    clip_ratio_high: settings.clipHigh,
    loss_agg_mode: settings.lossAggregation,
    loss_scale_factor: settings.sampling.maxTokens,
    ...(settings.kl > 0 && { use_kl_loss: true, kl_loss_coef: settings.kl, kl_loss_type: "low_var_kl" }),
  }),
})

function placement({ maxStaleness, miniBatches, engineDevices }: Settings, { mode }: Shape): Overrides {
  const isSeparate = mode === "separate_async"
  return {
    "trainer.n_gpus_per_node": (!isSeparate && engineDevices?.length) || 1,
    "trainer.v1.trainer_mode": mode,
    ...(mode !== "sync" &&
      under("trainer.v1", {
        // A step waits for the groups that are as old as the bound, but takes only one step's worth. So the
        // rollout may be only one step's worth ahead, or more than that could come due at once.
        [`${mode}.num_warmup_batches`]: Math.min(1, maxStaleness),
        ...under("sampler", { max_off_policy_strategy: "wait", max_off_policy_threshold: maxStaleness + 1 }),
      })),
    ...(isSeparate && {
      "trainer.v1.separate_async.parameter_sync_step": miniBatches,
      ...under("actor_rollout_ref.rollout", {
        nnodes: 1,
        ...(engineDevices && { n_gpus_per_node: engineDevices.length }),
        "checkpoint_engine.backend": "nccl",
      }),
    }),
  }
}
