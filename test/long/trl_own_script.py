"""A user's script for two processes. TRL shares out the prompts, and a model stands in for vLLM's server."""

import json
from pathlib import Path
from types import SimpleNamespace

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM
from trl import GRPOConfig, GRPOTrainer
from trl.generation.vllm_generation import VLLMGeneration

from tiltyard.adapters.trl import HeldOut, reward, rollout_func, sparing_faults

served = AutoModelForCausalLM.from_pretrained("model").eval()


@torch.no_grad()
def serve(prompts, temperature, generation_kwargs, **_):
    replies = [([], []) for _ in prompts]
    for prompt, (ids, logprobs) in zip(prompts, replies, strict=True):
        while len(ids) < generation_kwargs["max_tokens"] and not set(ids) & set(generation_kwargs["stop_token_ids"]):
            scores = (served(torch.tensor([prompt + ids])).logits[0, -1] / temperature).log_softmax(-1)
            ids.append(int(scores.exp().multinomial(1)))
            logprobs.append([float(scores[ids[-1]])])
    return {"prompt_ids": prompts, "completion_ids": [ids for ids, _ in replies], "logprobs": [p for _, p in replies]}


def bonus(completions, **_):
    return [10.0] * len(completions)


def refusal():
    try:
        rollout_func(["dice/0"], trainer)
    except ValueError as error:
        return str(error)


sizes = {"num_generations": 8, "per_device_train_batch_size": 12, "num_generations_eval": 1}
args = GRPOConfig("out", use_cpu=True, bf16=False, max_steps=2, logging_steps=1, learning_rate=0.01, **sizes)
trainer = GRPOTrainer(
    model="model",
    args=args,
    train_dataset=Dataset.from_dict({"prompt": ["dice/0", "dice/1", "dice/2"]}),
    eval_dataset=Dataset.from_dict({"prompt": ["dice/4", "dice/5"]}),
    rollout_func=rollout_func,
    reward_funcs=[reward, bonus],
)
refused = refusal()
trainer.reward_funcs[1] = sparing_faults(bonus)

engine = trainer.vllm_generation = VLLMGeneration.__new__(VLLMGeneration)
unused = "top_p top_k min_p repetition_penalty max_completion_length logprobs structured_outputs_regex"
vars(engine).update(dict.fromkeys([*unused.split(), "return_sampling_mask"]), mode="server", generation_kwargs={})
vars(engine).update(accelerator=trainer.accelerator, temperature=1.0, vllm_client=SimpleNamespace(generate=serve))
engine.sync_weights = lambda: served.load_state_dict(trainer.model.state_dict())
trainer.use_vllm, args.use_vllm, trainer._last_loaded_step = True, True, -1

# One task, so the second process has nothing to play.
trainer.add_callback(HeldOut(trainer, ["dice/3"], samples=4))
trainer.train()
trainer.evaluate()
if trainer.is_world_process_zero():
    Path("result.json").write_text(json.dumps({"refused": refused, "history": trainer.state.log_history}))
trainer.accelerator.end_training()
