"""The start that several micro-batches share. It runs forward once before them, and backward once after them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import PreTrainedModel

from tiltyard.local.tree import Slot, TokenTree, tree_logits


@dataclass(frozen=True)
class Prefix:
    ids: Sequence[int] = ()
    # The keys and values of each stretch of the ids, cut off from the graph that made them, so that gradients add up.
    # They are in float32: in bfloat16, a sum of hundreds of gradients stops growing.
    stretches: Sequence[dict[Slot, Tensor]] = ()

    def join(self, slot: Slot, made: Tensor) -> Tensor:
        return torch.cat([*(stretch[slot].to(made.dtype) for stretch in self.stretches), made])

    @contextmanager
    def extended(self, model: PreTrainedModel, ids: Sequence[int]) -> Iterator["Prefix"]:
        """`ids` begin with its own. On the way out, the gradients that have reached the rest go on into the model."""
        if len(ids) == len(self.ids):
            yield self
            return
        made: dict[Slot, Tensor] = {}
        tree = TokenTree()
        nodes = tree.add(ids)[len(self.ids) :]
        tree_logits(model, tree, nodes, [], lambda slot, rows: self.join(slot, made.setdefault(slot, rows)))
        stretch = {slot: rows.detach().float().requires_grad_(rows.requires_grad) for slot, rows in made.items()}
        yield Prefix(ids, [*self.stretches, stretch])
        if reached := {slot: rows.grad.to(made[slot].dtype) for slot, rows in stretch.items() if rows.grad is not None}:
            torch.autograd.backward([made[slot] for slot in reached], list(reached.values()))
