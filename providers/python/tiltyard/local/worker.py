"""Answers requests against one policy. Sampling is batched; every other request waits for it to drain.

A request is `{id, method, params}`, and its one reply is `{id, result}` or `{id, error}`.
"""

import queue
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from tiltyard.local.generation import Generation
from tiltyard.local.padded_sampler import PaddedSampler
from tiltyard.local.policy import Policy, best_device, find_model
from tiltyard.local.scoring import Row
from tiltyard.local.trainer import Trainer
from tiltyard.local.tree_sampler import TreeSampler

Json = dict[str, Any]


class Worker:
    def __init__(self, model: str, seed: int, device: str | None = None, training: Json | None = None) -> None:
        torch.manual_seed(seed)
        full_precision = training is not None and training["lora_rank"] == 0
        self._policy = policy = Policy(find_model(model), device or best_device(), full_precision=full_precision)
        self._trainer = Trainer(policy, **training) if training else None
        self._sampler = (
            TreeSampler(policy.model) if policy.shares_prefixes else PaddedSampler(policy.model, policy.context_length)
        )

    def describe(self) -> Json:
        policy = self._policy
        return {
            "folder": str(policy.folder),
            "device": str(policy.model.device),
            "contextLength": policy.context_length,
            "sharesPrefixes": policy.shares_prefixes,
        }

    def serve(self, requests: queue.Queue[Json], reply: Callable[[Json], None]) -> None:
        """Never returns. A failure inside the model ends the process, since its state is then unknown."""
        while True:
            while not (self._sampler.busy and requests.empty()):
                self._accept(requests.get(), reply)
            self._sample(reply)

    def _accept(self, request: Json, reply: Callable[[Json], None]) -> None:
        method, params = request["method"], request["params"]
        if method == "cancel":
            self._sampler.cancel(params["request"])
        elif method == "generate":
            generation = Generation(request["id"], **params)
            if problem := self._refusal(generation):
                reply({"id": request["id"], "error": problem})
            else:
                self._sampler.submit(generation)
        else:
            while self._sampler.busy:
                self._sample(reply)
            methods: dict[str, Callable[..., Json]] = {
                "imitate": self._imitate,
                "reinforce": self._reinforce,
                "save": self._save,
            }
            reply({"id": request["id"], "result": methods[method](**params)})

    def _refusal(self, generation: Generation) -> str | None:
        policy = self._policy
        if not generation.prompt or generation.max_tokens < 1:
            return "a request needs a prompt, and room for one token"
        if max(generation.prompt) >= policy.vocabulary_size or min(generation.prompt) < 0:
            return f"the prompt has an id outside the model's vocabulary of {policy.vocabulary_size}"
        if policy.context_length and len(generation.prompt) + generation.max_tokens > policy.context_length:
            return f"the request does not fit the model's context of {policy.context_length} tokens"
        return None

    def _sample(self, reply: Callable[[Json], None]) -> None:
        for done in self._sampler.step():
            result = {"ids": done.ids, "logprobs": done.logprobs, "version": self._policy.version}
            reply({"id": done.id, "result": result})

    def _imitate(self, rows: list[Json], learning_rate: float) -> Json:
        return self._before_update().imitate([Row(**row) for row in rows], learning_rate)

    def _reinforce(self, rows: list[Json], version: int, learning_rate: float, temperature: float, tokens: int) -> Json:
        self._policy.version = version
        return self._before_update().reinforce([Row(**row) for row in rows], learning_rate, temperature, tokens)

    def _before_update(self) -> Trainer:
        if self._trainer is None:
            raise ValueError("this worker was started without training settings")
        self._sampler.forget()
        return self._trainer

    def _save(self, folder: str) -> Json:
        self._policy.save(Path(folder))
        return {}
