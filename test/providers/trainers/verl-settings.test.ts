/** What the real veRL makes of the launcher's command line and dataset. */
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { afterAll, beforeAll, expect, it } from "vitest"
import { makeTasks } from "../../../core/task/task.ts"
import { algorithms } from "../../../core/training/algorithms.ts"
import { askVerl, launch, planned } from "./verl/launch.ts"

const scratch = mkdtempSync(join(tmpdir(), "yard-verl-"))
const { tasks } = Effect.runSync(
  makeTasks({
    name: `it's "1e3", <image> 東京`,
    dataset: [{ tokens: 300 }, { tokens: 20_000 }, { tokens: 100 }],
    heldOut: [{ tokens: 100 }],
    instruction: "Go.",
    limits: { tokens: "{{tokens}}" },
    evaluators: [{ type: "answer", equals: "done" }],
  }),
)
const [training, heldOut] = [tasks.slice(0, 3), tasks.slice(3)]
const ODD = String.raw`a b,c=d [x]* (é) 'q\' "r" #~`

const pairs = Object.keys(algorithms).flatMap((algorithm) =>
  ["colocated", "async"].map((placement) => ({ algorithm, placement })),
)
const cases = {
  ...Object.fromEntries(pairs.map((settings) => [`${settings.algorithm} ${settings.placement}`, [settings, {}]])),
  tuned: [
    {
      ...{ engine: "sglang", placement: "async", maxStaleness: 0, engineDevices: ["cuda:1", "cuda:2"], seed: 5 },
      ...{ steps: 7, groups: 2, groupSize: 6, samples: 3, sampling: { temperature: 0.7 }, loraRank: 0, momentum: 0.5 },
      ...{ evaluateEvery: 2, checkpointEvery: 3, keepCheckpoints: 4 },
    },
    { resumes: true, model: "Null" },
  ],
  odd: [{}, { folder: join(scratch, ODD), model: "1e3\\", heldOut: [] }],
  overridden: [
    { placement: "async", algorithm: "dapo" },
    {
      overrides: [
        ...["data.train_batch_size=32", "--config-name", "ppo_trainer", "model_engine=megatron"],
        ...["trainer.v1.trainer_mode=colocate_async", "trainer.total_training_steps=90"],
        ...["actor_rollout_ref.actor.optim.lr=3e-5", "trainer.v1.sampler.max_off_policy_strategy=drop"],
      ],
    },
  ],
}
const launches = Object.fromEntries(
  Object.entries(cases).map(([name, [settings, launching]]) => [
    name,
    launch(settings, { training, heldOut, folder: join(scratch, name), ...launching }),
  ]),
)

let seen = {}
beforeAll(async () => {
  const words = Object.fromEntries(Object.entries(launches).map(([name, { words }]) => [name, words]))
  seen = await askVerl("settings.py", words, scratch)
}, 1_200_000)
afterAll(() => rmSync(scratch, { recursive: true, force: true }))

it.for(pairs)("veRL accepts $algorithm under $placement, with no critic", ({ algorithm, placement }) => {
  const { config, hasCritic } = seen[`${algorithm} ${placement}`]
  expect(hasCritic).toBe(false)
  expect(config.trainer.v1.trainer_mode).toBe(placement === "async" ? "separate_async" : "sync")
  expect(config.algorithm.filter_groups.enable).toBe(algorithm === "dapo")
  expect(config.actor_rollout_ref.actor.ppo_mini_batch_size).toBe(algorithm === "dapo" ? 4 : 8)
  expect(config.actor_rollout_ref.model).toMatchObject({ lora_rank: 16, lora_alpha: 32, lora: { merge: true } })
  expect(config.trainer).toMatchObject({ resume_mode: "disable", test_freq: 20, val_before_train: true })
})

it("each setting arrives, and a GPU's pass has room for the longest episode", () => {
  expect(seen.tuned.config).toMatchObject({
    data: { train_batch_size: 2, seed: 5 },
    actor_rollout_ref: {
      model: { path: "Null", lora_rank: 0 },
      actor: { optim: { lr: 2e-6, betas: [0.5, 0.999], weight_decay: 0 }, ppo_max_token_len_per_gpu: 28_192 },
      rollout: {
        ...{ name: "sglang", n: 6, temperature: 0.7, response_length: 20_000, nnodes: 1, n_gpus_per_node: 2 },
        val_kwargs: { n: 3, temperature: 0.7 },
      },
    },
    trainer: {
      ...{ total_training_steps: 7, test_freq: 2, save_freq: 3, max_actor_ckpt_to_keep: 4, resume_mode: "auto" },
      n_gpus_per_node: 1,
      v1: { separate_async: { num_warmup_batches: 0 }, sampler: { max_off_policy_threshold: 1 } },
    },
  })
})

it("veRL reads every task's id, and has enough rows for a step", () => {
  const ids = (rows) => rows.map(({ task, validation }) => [task, validation])
  expect(ids(seen.tuned.train)).toEqual(training.map(({ id }) => [id, false]))
  expect(ids(seen.tuned.validation)).toEqual([[heldOut[0].id, true]])
  expect([seen.odd.train.length, seen.overridden.train.length]).toEqual([9, 33])
})

it("paths stay text, and with nothing held out nothing is validated", () => {
  const { actor_rollout_ref, trainer } = seen.odd.config
  expect(actor_rollout_ref.model.path).toBe("1e3\\")
  expect(trainer).toMatchObject({ default_local_dir: join(scratch, ODD, "checkpoints"), test_freq: -1 })
  expect(trainer.val_before_train).toBe(false)
})

it("the user's overrides win, what depends on them follows, and a broken promise is named", () => {
  expect(seen.overridden.config).toMatchObject({
    actor_rollout_ref: {
      model: { lora_rank: 0, lora: { rank: 16, alpha: 32 } },
      actor: { strategy: "megatron", ppo_mini_batch_size: 16, optim: { lr: 3e-5 } },
      rollout: { checkpoint_engine: { backend: "naive" } },
    },
    trainer: { total_epochs: 90, v1: { trainer_mode: "colocate_async", sampler: { max_off_policy_threshold: 2 } } },
  })
  expect(launches.overridden.modelFolder).toMatch(/global_step_90\/actor$/)
  expect(launches.overridden.caveats.join("\n")).toMatch(/max_off_policy_strategy, maxStaleness may not hold/)
  expect(launches["grpo async"].caveats.join("\n")).not.toMatch(/maxStaleness/)
})

it.for([
  [{ engine: "llama.cpp" }, {}, /vllm or sglang, not with llama.cpp/],
  [{ engine: "vllm", engineUrl: "http://127.0.0.1:1" }, {}, /engines of its own/],
  [{ groups: 3, algorithm: "dapo" }, {}, /groups \(3\) to be a multiple of miniBatches \(2\)/],
  [{}, { overrides: ["trainer.nnodes=2"] }, /Add --host/],
  [{}, { model: "/models/$HOME" }, /cannot take a path/],
])("refuses %j %j", ([settings, launching, message]) => {
  expect(Effect.runSync(Effect.flip(planned(settings, { training, ...launching }))).message).toMatch(message)
})
