"""Sampling for architectures that a token tree cannot hold: padded batches, on the model's own cache."""

import torch
from torch import Tensor
from transformers import LogitsProcessorList, PreTrainedModel, StoppingCriteriaList

from tiltyard.local.generation import Generation
from tiltyard.local.vision import Vision


class PaddedSampler:
    slots = 16

    def __init__(self, model: PreTrainedModel, context_length: int | None, vision: Vision | None = None) -> None:
        self._model = model
        self._vision = vision
        self._context_length = context_length
        self._waiting: list[Generation] = []

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def submit(self, generation: Generation) -> None:
        self._waiting.append(generation)

    def cancel(self, request: int) -> None:
        self._waiting = [each for each in self._waiting if each.id != request]

    def forget(self) -> None:
        """Nothing is kept between batches."""

    def step(self) -> list[Generation]:
        """Runs one batch to its end."""
        batch = self._take()
        width = max(len(each.prompt) for each in batch)
        device = self._model.device

        def force_our_draw(_: Tensor, scores: Tensor) -> Tensor:
            forced = torch.full_like(scores, -torch.inf)
            for row, each in enumerate(batch):
                forced[row, 0 if each.finish else each.draw(each.cumulative(scores[row]))] = 0
            return forced

        def finished(*_: object, **__: object) -> Tensor:
            return torch.tensor([each.finish is not None for each in batch], device=device)

        def padded(rows: list[list[int]]) -> Tensor:
            return torch.tensor([[0] * (width - len(row)) + row for row in rows], device=device)

        if self._vision:
            inputs = self._vision.inputs([(each.prompt, each.media) for each in batch])
        else:
            inputs = {"input_ids": padded([each.prompt for each in batch])}
        self._model.generate(  # type: ignore[operator]  # A causal model has it from a mixin.
            **inputs,
            attention_mask=padded([[1] * len(each.prompt) for each in batch]),
            max_new_tokens=max(each.max_tokens for each in batch),
            logits_processor=LogitsProcessorList([force_our_draw]),
            stopping_criteria=StoppingCriteriaList([finished]),
            do_sample=False,
            pad_token_id=0,
        )
        return batch

    def _take(self) -> list[Generation]:
        """The oldest requests. A row that has ended runs on with its batch, and must stay inside the context."""
        batch = [self._waiting.pop(0)]
        while self._waiting and len(batch) < self.slots:
            wider = [*batch, self._waiting[0]]
            length = max(len(each.prompt) for each in wider) + max(each.max_tokens for each in wider)
            if self._context_length is not None and length > self._context_length:
                break
            batch.append(self._waiting.pop(0))
        return batch
