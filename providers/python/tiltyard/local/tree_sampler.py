"""Continuous batching on a token tree: prompts, earlier turns and identical samples are computed once."""

from collections import OrderedDict, deque

import torch
from torch import Tensor
from transformers import PreTrainedModel

from tiltyard.local.cache import KeyValueCache, cache_capacity
from tiltyard.local.drafts import Drafts
from tiltyard.local.generation import Generation
from tiltyard.local.tree import TokenTree

# On a CPU a wider batch is no faster, and leaves each request less room for drafts.
MOST_ACTIVE, MOST_ACTIVE_ON_CPU = 128, 32
PREFILL_CHUNK = 1024
MOST_DISTRIBUTIONS = 256

Key = tuple[int, float, float]


def _key(node: int, generation: Generation) -> Key:
    return node, generation.temperature, generation.top_p


class TreeSampler:
    def __init__(self, model: PreTrainedModel, capacity: int | None = None) -> None:
        self._model = model
        self._capacity = capacity or cache_capacity(model)
        self.slots = MOST_ACTIVE_ON_CPU if model.device.type == "cpu" else MOST_ACTIVE
        self._waiting: deque[Generation] = deque()
        self._leaves: dict[Generation, int] = {}
        self._drafts = Drafts()
        self.forget()

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._leaves)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def submit(self, generation: Generation) -> None:
        self._waiting.append(generation)

    def cancel(self, request: int) -> None:
        self._waiting = deque(each for each in self._waiting if each.id != request)
        self._leaves = {each: leaf for each, leaf in self._leaves.items() if each.id != request}

    def forget(self) -> None:
        """Drops all that was computed, as new weights or a full cache require."""
        self._tree, self._cache, self._computed = TokenTree(), KeyValueCache(), 0
        # A request moves on without the model for as long as its nodes are here, from a draft or a sibling.
        self._recent: OrderedDict[Key, Tensor] = OrderedDict()
        self._leaves = {each: self._tree.add(each.prompt + each.ids)[-1] for each in self._leaves}

    @torch.no_grad()
    def step(self) -> list[Generation]:
        """Gives every active request at least one more token, and returns those that ended."""
        if len(self._tree) > self._capacity:
            self.forget()
        self._admit()
        wanted = self._wanted()
        logits = self._compute({node for node, *_ in wanted})
        for key, each in wanted.items():
            self._recent[key] = each.cumulative(logits[key[0]])
        for each in self._leaves:
            while not each.finish and (known := self._recent.get(_key(self._leaves[each], each))) is not None:
                token = each.draw(known)
                if not each.finish:
                    self._leaves[each] = self._tree.add([token], self._leaves[each])[0]
        while len(self._recent) > MOST_DISTRIBUTIONS:
            self._recent.popitem(last=False)
        finished = [each for each in self._leaves if each.finish]
        for each in finished:
            del self._leaves[each]
            self._drafts.learn(each.prompt, each.ids)
        return finished

    def _wanted(self) -> dict[Key, Generation]:
        """The distributions to compute: at each request's last token, and at those that probably follow."""
        wanted: dict[Key, Generation] = {}
        share = MOST_DISTRIBUTIONS // max(1, len(set(self._leaves.values())))
        for each, leaf in self._leaves.items():
            room = min(share, each.max_tokens - len(each.ids)) - 1
            draft = self._drafts.guess(each.prompt + each.ids, room, each.stop_ids)
            for node in [leaf, *self._tree.add(draft, leaf)]:
                if _key(node, each) not in self._recent:
                    wanted[_key(node, each)] = each
        return wanted

    def _admit(self) -> None:
        # Counting no sharing, so that `forget` always frees room.
        promised = sum(len(each.prompt) + each.max_tokens for each in self._leaves)
        while self._waiting and len(self._leaves) < self.slots:
            generation = self._waiting[0]
            promised += len(generation.prompt) + generation.max_tokens
            if self._leaves and promised > self._capacity * 0.8:
                return
            self._leaves[self._waiting.popleft()] = self._tree.add(generation.prompt)[-1]
            self._capacity = max(self._capacity, len(generation.prompt) + generation.max_tokens)

    def _compute(self, leaves: set[int]) -> dict[int, Tensor]:
        nodes = sorted(leaves.union(range(self._computed, len(self._tree))))
        logits: dict[int, Tensor] = {}
        for start in range(0, len(nodes), PREFILL_CHUNK):
            chunk = nodes[start : start + PREFILL_CHUNK]
            wanted = [node for node in chunk if node in leaves]
            logits.update(zip(wanted, self._cache.logits(self._model, self._tree, chunk, wanted), strict=True))
        self._computed = len(self._tree)
        return logits
