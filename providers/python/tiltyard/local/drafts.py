"""Guesses the next few tokens from what earlier samples did after the same ones.

Tool calls are mostly boilerplate. A guess only lets the model work ahead in one wide pass: every token
is still drawn from its own distribution, so a guess cannot change what is sampled.
"""

from collections import Counter
from collections.abc import Sequence

CONTEXT = 3
LEAST_SEEN = 3
LEAST_CHANCE = 0.7
MOST_CONTEXTS = 100_000


class Drafts:
    def __init__(self) -> None:
        self._followers: dict[tuple[int, ...], Counter[int]] = {}

    def learn(self, before: Sequence[int], sampled: Sequence[int]) -> None:
        if len(self._followers) > MOST_CONTEXTS:
            self._followers.clear()
        context = tuple(before[-CONTEXT:])
        for token in sampled:
            self._followers.setdefault(context, Counter())[token] += 1
            context = (*context, token)[-CONTEXT:]

    def guess(self, before: Sequence[int], most: int, stop_ids: Sequence[int]) -> list[int]:
        """As many tokens as are likely to be all right."""
        guessed: list[int] = []
        context, chance = tuple(before[-CONTEXT:]), 1.0
        while len(guessed) < most and (followers := self._followers.get(context)):
            [(token, count)] = followers.most_common(1)
            chance *= count / followers.total()
            if count < LEAST_SEEN or chance < LEAST_CHANCE or token in stop_ids:
                break
            guessed.append(token)
            context = (*context, token)[-CONTEXT:]
        return guessed
