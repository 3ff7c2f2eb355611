"""One request for tokens, and how its next token is drawn."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from tiltyard.protocol import Media


@dataclass(frozen=True)
class Stops:
    """Strings that end a turn. `decode` must keep special tokens and spaces."""

    strings: list[str]
    decode: Callable[[list[int]], str]

    def end(self, ids: list[int]) -> bool:
        """Looks only at the last ids, so it must be asked after each."""
        # A token is a byte at least. One more, since a decoder may drop the first one's space.
        text = self.decode(ids[-max(len(each.encode()) for each in self.strings) - 1 :])
        return any(each in text for each in self.strings)


@dataclass(eq=False)
class Generation:
    """Draws from a generator of its own, so what it samples does not depend on its batch."""

    id: int
    prompt: list[int]
    max_tokens: int
    stop_ids: list[int]
    seed: int
    temperature: float = 1.0
    top_p: float = 1.0
    media: list[Media] = field(default_factory=list)
    stops: Stops | None = None
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    versions: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._random = random.Random(self.seed)
        self._spelt_stop = False

    @property
    def finish(self) -> str | None:
        if self._spelt_stop or (self.ids and self.ids[-1] in self.stop_ids):
            return "stop"
        return "length" if len(self.ids) >= self.max_tokens else None

    def stamp(self, version: int) -> None:
        """Gives this version to the tokens that have none yet."""
        self.versions += [version] * (len(self.ids) - len(self.versions))

    def cumulative(self, logits: Tensor) -> Tensor:
        """The running sum of the probabilities to sample from, up to a constant factor."""
        # Apple's GPUs have no float64.
        logits = (logits.cpu() if logits.is_mps else logits).double()
        if self.temperature == 0:
            weights = torch.zeros_like(logits)
            weights[logits.argmax()] = logits.softmax(-1).max()
        else:
            weights = (logits / self.temperature).softmax(-1)
        if self.top_p < 1:
            ranked, order = weights.sort(descending=True)
            weights[order[ranked.cumsum(-1) - ranked >= self.top_p]] = 0
        return weights.cumsum(-1)

    def draw(self, cumulative: Tensor) -> int:
        total = float(cumulative[-1])
        if not total > 0:
            raise FloatingPointError("the model's logits are not finite; if it is training, lower the learning rate")
        token = int(torch.searchsorted(cumulative, self._random.random() * total, right=True))
        weight = float(cumulative[token]) - (float(cumulative[token - 1]) if token else 0.0)
        self.ids.append(token)
        self.logprobs.append(math.log(weight / total))
        self._spelt_stop = self.stops is not None and self.stops.end(self.ids)
        return token
