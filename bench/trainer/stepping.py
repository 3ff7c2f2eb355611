"""Trains the quickstart with TRL's own generation and tool loop, one step for each line of input.

The first line is the job. Each later one names the weights to take a step from, and is answered by a line on that step.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from datasets import Dataset
from folder import Folder, reward
from peer import take_weights, trl_trainer
from transformers import AutoTokenizer, TrainerCallback
from trl import GRPOTrainer
from trl.chat_template_utils import qwen3_template

# Libraries print. Only replies may reach the real standard output.
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


class Stepping(TrainerCallback):
    def __init__(self, trainer: GRPOTrainer) -> None:
        self._trainer = trainer
        self._generate = trainer._generate_and_score_completions
        # No callback comes between a rollout and its update.
        trainer._generate_and_score_completions = self._roll_out

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        print(json.dumps("ready"), file=replies, flush=True)

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        take_weights(self._trainer, json.loads(sys.stdin.readline()))
        self._began = time.perf_counter()

    def _roll_out(self, inputs: Any) -> Any:
        self._batch = self._generate(inputs)
        self._sampled = time.perf_counter()
        return self._batch

    def on_step_end(self, *_: Any, **__: Any) -> None:
        seconds = {"sampling": self._sampled - self._began, "update": time.perf_counter() - self._sampled}
        names = "prompt_ids", "prompt_mask", "tool_mask", "completion_mask"
        rows = zip(*(self._batch[name] for name in names), self._trainer._logs["rewards"]["reward"], strict=True)
        episodes = [
            {"promptIds": ids[in_prompt > 0].tolist(), "mask": mask[in_completion > 0].tolist(), "reward": score}
            for ids, in_prompt, mask, in_completion, score in rows
        ]
        print(json.dumps(seconds | {"episodes": episodes}), file=replies, flush=True)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    settings = job["settings"]
    tokenizer = AutoTokenizer.from_pretrained(settings["model"], padding_side="left")
    tokenizer.chat_template = Path(__file__).with_name("template.jinja").read_text(encoding="utf-8")
    tokenizer.response_template = qwen3_template
    config = {
        "max_steps": settings["steps"],
        "max_completion_length": job["limits"]["tokens"],
        "max_tool_calling_iterations": job["limits"]["turns"] - 1,
        "generation_kwargs": {"max_new_tokens": settings["sampling"]["maxTokens"]},
        "chat_template_kwargs": {"schemas": job["tools"]},
    }
    trainer = trl_trainer(
        settings,
        config,
        processing_class=tokenizer,
        train_dataset=Dataset.from_list(job["rows"]),
        environment_factory=Folder,
        reward_funcs=reward,
    )
    trainer.add_callback(Stepping(trainer))
    trainer.train()
    # Its peak memory is read while it lives.
    sys.stdin.read()


if __name__ == "__main__":
    main()
