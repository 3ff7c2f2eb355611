"""Answers requests against one policy. Sampling is batched, and goes on across a `publish`.

A request is `{id, method, params}`, and its one reply is `{id, result}` or `{id, error}`.
"""

import queue
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from tiltyard.local.generation import Generation, Stops
from tiltyard.local.objective import Objective
from tiltyard.local.padded_sampler import PaddedSampler
from tiltyard.local.policy import Policy, best_device, find_model
from tiltyard.local.publishing import response_logprobs, save_adapter
from tiltyard.local.scoring import Row
from tiltyard.local.trainer import Trainer
from tiltyard.local.tree_sampler import TreeSampler
from tiltyard.local.weights import Refused, on_disk, read_into, write
from tiltyard.protocol import Media

Json = dict[str, Any]


class Worker:
    """With `adapting` alone it samples from the weights that another worker trains."""

    def __init__(
        self,
        cancelled: set[int],
        model: str,
        seed: int,
        device: str | None = None,
        adapting: Json | None = None,
        training: Json | None = None,
    ) -> None:
        torch.manual_seed(seed)
        full_precision = adapting is not None and adapting["lora_rank"] == 0
        device = device or best_device(beside_trainer=adapting is not None and training is None)
        self._policy = policy = Policy(find_model(model), device, full_precision=full_precision)
        if adapting:
            policy.unfreeze(**adapting)
        self._training = Trainer(policy, **training) if training else None
        self._sampler = (
            TreeSampler(policy.model)
            if policy.shares_prefixes
            else PaddedSampler(policy.model, policy.context_length, policy.vision)
        )
        self._sampling: dict[int, Generation] = {}
        self._images: dict[int, str] = {}
        self._version = 0
        self._trained_to = 0
        # Filled by the thread that reads requests, since an update keeps this one from them.
        self._cancelled = cancelled
        self._request = -1

    def describe(self) -> Json:
        policy = self._policy
        return {
            "folder": str(policy.folder),
            "device": str(policy.model.device),
            "contextLength": policy.context_length,
            "sharesPrefixes": policy.shares_prefixes,
            "slots": self._sampler.slots,
        }

    def serve(self, requests: queue.Queue[Json], reply: Callable[[Json], None]) -> None:
        """Never returns. A failure inside the model ends the process, since its state is then unknown."""
        while True:
            while not (self._sampler.busy and requests.empty()):
                self.accept(requests.get(), reply)
            self.sample(reply)

    def accept(self, request: Json, reply: Callable[[Json], None]) -> None:
        self._request, method, params = request["id"], request["method"], request["params"]
        methods: dict[str, Callable[..., Json | None]] = {
            "image": lambda number, url: self._images.update({number: url}),
            "imitate": self._imitate,
            "reinforce": self._reinforce,
            "export": lambda file: write(Path(file), self._policy.trainable),
            "publish": self._publish,
            "checkpoint": self._checkpoint,
            "restore": self._restore,
            "save": self._save,
            "save_adapter": lambda folder: save_adapter(self._policy, folder),
            "score": lambda prompt, response: {"logprobs": response_logprobs(self._policy, prompt, response)},
        }
        try:
            if method == "cancel":
                self._cancel(params["request"])
            elif method == "generate":
                media = [Media(**each) for each in params.get("media", [])]
                stops = Stops(params["stops"], self._policy.decode) if params.get("stops") else None
                self._submit(Generation(request["id"], **params | {"media": media, "stops": stops}))
            else:
                reply({"id": request["id"], "result": methods[method](**params)})
        except Refused as refusal:
            reply({"id": request["id"], "error": str(refusal)})

    def sample(self, reply: Callable[[Json], None]) -> None:
        for done in self._sampler.step():
            del self._sampling[done.id]
            done.stamp(self._version)
            result = {"ids": done.ids, "logprobs": done.logprobs, "versions": done.versions}
            reply({"id": done.id, "result": result | {"waiting": self._sampler.waiting}})

    def _submit(self, generation: Generation) -> None:
        policy = self._policy
        if not generation.prompt or generation.max_tokens < 1:
            raise Refused("a request needs a prompt, and room for one token")
        if max(generation.prompt) >= policy.vocabulary_size or min(generation.prompt) < 0:
            raise Refused(f"the prompt has an id outside the model's vocabulary of {policy.vocabulary_size}")
        if policy.context_length and len(generation.prompt) + generation.max_tokens > policy.context_length:
            raise Refused(f"the request does not fit the model's context of {policy.context_length} tokens")
        self._check_images(generation.prompt, generation.media)
        self._sampling[generation.id] = generation
        self._sampler.submit(generation)

    def _check_images(self, ids: list[int], media: list[Media]) -> None:
        if self._policy.vision:
            self._policy.vision.check(ids, media)
        elif media:
            raise Refused("this model takes no images")

    def _rows(self, parts: list[list[Json]]) -> list[list[Row]]:
        """A row's images were sent before it, by number. All are checked before any weight changes."""
        urls, self._images = self._images, {}

        def read(row: Json) -> Row:
            media = [Media(**each | {"url": urls[each["url"]]}) for each in row.get("media", [])]
            made = replace(Row(**row), media=media)
            if any(made.mask):
                self._check_images(made.inputs, made.seen)
            return made

        return [[read(row) for row in rows] for rows in parts]

    def _cancel(self, request: int) -> None:
        self._sampler.cancel(request)
        self._sampling.pop(request, None)
        self._cancelled.discard(request)

    def _publish(self, version: int, file: str | None = None) -> None:
        """Requests under way keep their tokens, and draw the rest from the new weights."""
        if file:
            read_into(Path(file), self._policy.trainable)
            self._sampler.forget()
        for generation in self._sampling.values():
            generation.stamp(self._version)
        self._version = version

    def _imitate(self, rows: list[Json], learning_rate: float) -> Json:
        return self._before_update().imitate(self._rows([rows])[0], learning_rate)

    def _reinforce(
        self, parts: list[list[Json]], step: int, objective: Json, learning_rate: float, temperature: float
    ) -> Json:
        trainer = self._before_update()
        before = trainer.optimiser_steps
        try:
            return trainer.reinforce(
                self._rows(parts),
                Objective(**objective),
                learning_rate,
                temperature,
                lambda: self._request in self._cancelled,
            )
        finally:
            if trainer.optimiser_steps > before:
                self._trained_to = step

    def _checkpoint(self, folder: str, step: int) -> None:
        if self._trained_to > step:
            raise Refused(f"the weights are past step {step}")
        self._trainer.checkpoint(Path(folder))

    def _restore(self, folder: str) -> None:
        with on_disk():
            self._before_update().restore(Path(folder))

    def _save(self, folder: str) -> None:
        with on_disk():
            self._policy.save(Path(folder))

    def _before_update(self) -> Trainer:
        if self._sampler.busy:
            raise Refused("the weights cannot change under requests that are being sampled")
        self._sampler.forget()
        return self._trainer

    @property
    def _trainer(self) -> Trainer:
        if self._training is None:
            raise ValueError("this worker was started without training settings")
        return self._training
