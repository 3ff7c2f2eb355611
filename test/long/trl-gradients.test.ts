/** The local trainer's gradients beside those of TRL's `GRPOTrainer`, on a tiny model. */
import { join } from "node:path"
import { expect, it } from "vitest"
import { gradientErrors, TOLERANCE } from "../../bench/trainer/gradients.ts"
import { exportEpisode } from "../../core/run/record.ts"
import { Settings } from "../../core/run/settings.ts"
import { makeBatch } from "../../core/training/batch.ts"
import { pythonPackage } from "../../providers/host/python.ts"
import { folderWith } from "../support/machine.ts"
import { askPython, SMOL } from "../support/python.ts"

const MAKE = `
sys.path.append(given["package"])
import torch, transformers as hf
from pathlib import Path
from tiltyard.local.policy import Policy
from tiltyard.local.weights import write
torch.manual_seed(0)
hf.AutoTokenizer.from_pretrained(given["tokenizer"]).save_pretrained(given["model"])
sizes = dict(hidden_size=32, intermediate_size=48, num_hidden_layers=3, num_attention_heads=4, num_key_value_heads=2)
config = hf.LlamaConfig(vocab_size=64, initializer_range=0.2, **sizes)
hf.AutoModelForCausalLM.from_config(config).save_pretrained(given["model"])
policy = Policy(Path(given["model"]), "cpu", full_precision=True)
policy.unfreeze(4, 2)
write(Path(given["weights"]), {name: 0.1 * torch.randn_like(each) for name, each in policy.trainable.items()})
result = None`

/** The last group teaches nothing, and still counts in the mean over tokens. */
const REWARDS = [
  [1, 0, 0, 1],
  [0, 0, 0, 1],
  [1, 1, 1, 1],
]

/** Two turns around an observation. The prompts share their start, and no two episodes of a group are equally long. */
function episodeOf(reward, group, member) {
  const promptIds = Int32Array.from({ length: 70 + 3 * group }, (_, at) => 5 + ((at < 60 ? at : at + 7 * group) % 50))
  const mask = Uint8Array.of(1, 1, 1, 0, 0, ...Array(1 + member).fill(1))
  const responseIds = Int32Array.from(mask, (_, at) => 10 + at + (at > 1 ? 5 * member : 0))
  const [logprobs, versions] = [Float32Array.from(mask, () => Number.NaN), new Int32Array(mask.length)]
  const sequences = [{ promptIds, responseIds, mask, logprobs, versions, media: [] }]
  return { group: String(group), reward, stop: "answered", sequences }
}

it("gives each weight TRL's gradient, and shows it when the batch is weighed otherwise", async (test) => {
  const folder = folderWith()
  const [model, weights, out] = ["model", "weights", "out"].map((name) => join(folder, name))
  await askPython(MAKE, { model, weights, tokenizer: SMOL, package: pythonPackage })
  const sizes = { groups: 3, groupSize: 4, loraRank: 4, topLayers: 2, microBatchTokens: 85 }
  const settings = Settings.parse({ model, out, ...sizes, learningRate: 1e-4, sampling: { temperature: 0.8 } })
  const groups = REWARDS.map((rewards, group) => ({
    episodes: rewards.map((reward, member) => episodeOf(reward, group, member)),
    tokenLimit: 100,
  }))
  const episodes = groups.flatMap((group) => group.episodes.map(exportEpisode))
  const errorsOf = async (batch) => Object.values(await gradientErrors({ step: 1, weights, batch }, episodes, settings))

  const errors = await errorsOf(makeBatch(groups, settings))
  await test.annotate(`The largest error is ${Math.max(...errors)}.`)
  expect(errors).toHaveLength(2 * 7 * 2)
  expect(Math.max(...errors)).toBeLessThan(TOLERANCE)
  expect(Math.min(...(await errorsOf(makeBatch(groups.slice(0, 2), settings))))).toBeGreaterThan(0.1)
})
