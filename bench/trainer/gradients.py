"""Puts one batch through TRL's trainer and the local one, and prints how far apart each parameter's gradients are.

TRL is given only tokens and rewards, so the advantages and the share of each token are its own too.
"""

import json
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peer import take_weights, trainable, trl_trainer
from torch import Tensor

from tiltyard.local.objective import Objective
from tiltyard.local.policy import Policy
from tiltyard.local.scoring import Row
from tiltyard.local.trainer import Trainer
from tiltyard.local.weights import read_into


def watch(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Sums each weight's gradients as they come. Clipping them would hide a wrong scale."""
    sums = {name: torch.zeros_like(each) for name, each in weights.items()}

    def follow(name: str) -> None:
        def add(gradient: Tensor) -> None:
            sums[name] += gradient

        weights[name].register_hook(add)

    for name in weights:
        follow(name)
    return sums


def ours(job: dict[str, Any]) -> dict[str, Tensor]:
    settings = job["settings"]
    policy = Policy(Path(settings["model"]), "cpu", full_precision=True)
    policy.unfreeze(settings["loraRank"], settings["topLayers"])
    read_into(Path(job["weights"]), policy.trainable)
    gradients = watch(policy.trainable)
    trainer = Trainer(policy, settings["microBatchTokens"], settings["momentum"])
    rows = [Row(**each) for each in job["rows"]]
    trainer.reinforce([rows], Objective(), settings["learningRate"], settings["sampling"]["temperature"])
    return gradients


def theirs(job: dict[str, Any]) -> dict[str, Tensor]:
    episodes = job["episodes"]
    names = {"prompt_ids": "promptIds", "completion_ids": "responseIds", "env_mask": "mask", "score": "reward"}
    batch = {name: [each[key] for each in episodes] for name, key in names.items()}
    trainer = trl_trainer(
        job["settings"],
        {"max_steps": 1},
        train_dataset=Dataset.from_dict({"prompt": ["unread"] * job["settings"]["groups"]}),
        rollout_func=lambda *_: batch | {"logprobs": None},
        reward_funcs=lambda score, **_: score,
    )
    take_weights(trainer, job["weights"])
    gradients = watch(trainable(trainer))
    trainer.train()
    return gradients


def main() -> None:
    job = json.loads(sys.stdin.readline())
    with redirect_stdout(sys.stderr):
        own, expected = ours(job), theirs(job)
    if unmoved := [name for name, each in expected.items() if not each.any()]:
        sys.exit(f"TRL's gradient of {unmoved[0]} is zero, so this batch shows nothing.")
    print(json.dumps({name: float((own[name] - each).norm() / each.norm()) for name, each in expected.items()}))


if __name__ == "__main__":
    main()
