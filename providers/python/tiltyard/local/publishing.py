"""What a server needs of the trainer: LoRA in PEFT's files, and log-probabilities to check its own against."""

import json
from pathlib import Path

import torch
from peft.tuners.lora import LoraLayer

from tiltyard.local.policy import Policy
from tiltyard.local.scoring import Row, score
from tiltyard.local.weights import on_disk, write


def save_adapter(policy: Policy, folder: str) -> None:
    layers = {name: module for name, module in policy.model.named_modules() if isinstance(module, LoraLayer)}
    first = next(iter(layers.values()))
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": first.r["default"],
        "lora_alpha": first.lora_alpha["default"],
        "target_modules": sorted({name.rpartition(".")[2] for name in layers}),
        "fan_in_fan_out": getattr(first, "fan_in_fan_out", False),
        "bias": "none",
    }
    with on_disk():
        Path(folder).mkdir()
        Path(folder, "adapter_config.json").write_text(json.dumps(config, indent=2))
    weights = {f"base_model.model.{name.replace('.default.', '.')}": each for name, each in policy.trainable.items()}
    write(Path(folder, "adapter_model.safetensors"), weights)


@torch.no_grad()
def response_logprobs(policy: Policy, prompt: list[int], response: list[int]) -> list[float]:
    row = Row(prompt, response, [1] * len(response))
    return [float(value) for _, values in score(policy, [row], 1.0, len(row.inputs)) for value in values]
