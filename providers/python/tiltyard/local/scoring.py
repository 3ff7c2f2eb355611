"""The log-probabilities of the tokens at mask 1, with gradients, in pieces that fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from tiltyard.local.policy import Policy
from tiltyard.local.tree import TokenTree, tree_logits
from tiltyard.protocol import Media


@dataclass(frozen=True, eq=False)
class Row:
    """One sequence of a batch. `logprobs` holds the engine's value for each token at mask 1, or None if it has none."""

    prompt: list[int]
    response: list[int]
    mask: list[int]
    advantage: float = 1.0
    logprobs: list[float | None] = field(default_factory=list)
    # What each token's loss is multiplied by.
    share: float = 1.0
    # How many of the first tokens at mask 1 were sampled by earlier weights.
    stale: int = 0
    media: list[Media] = field(default_factory=list)

    @property
    def positions(self) -> list[int]:
        """Where each token at mask 1 is predicted: one place before it."""
        return [len(self.prompt) + index - 1 for index, sampled in enumerate(self.mask) if sampled]

    @property
    def targets(self) -> list[int]:
        return [token for token, sampled in zip(self.response, self.mask, strict=True) if sampled]

    @property
    def inputs(self) -> list[int]:
        return (self.prompt + self.response)[: self.positions[-1] + 1]

    @property
    def seen(self) -> list[Media]:
        """The images among `inputs`. An episode may end on one that no token follows."""
        last = self.positions[-1]
        return [each for each in self.media if each.start <= last]


def score(
    policy: Policy, rows: Sequence[Row], temperature: float, most_tokens: int
) -> Iterator[tuple[list[Row], Tensor]]:
    """Yields some of the rows with their log-probabilities end to end, until all are done."""
    model = policy.model
    rows = [row for row in rows if any(row.mask)]
    if not policy.shares_prefixes:
        for row in rows:
            if policy.vision:
                inputs = policy.vision.inputs([(row.inputs, row.seen)])
                wanted = torch.tensor(row.positions, device=model.device)
                logits = model(**inputs, logits_to_keep=wanted, use_cache=False).logits[0].float()
            else:
                ids = torch.tensor([row.inputs], device=model.device)
                logits = model(input_ids=ids, use_cache=False).logits[0, row.positions].float()
            yield [row], (logits / temperature).log_softmax(-1)[range(len(logits)), row.targets]
        return
    for tree, paths in _trees(rows, most_tokens):
        predictors = [path[position] for row, path in paths.items() for position in row.positions]
        index = {node: at for at, node in enumerate(dict.fromkeys(predictors))}
        logits = tree_logits(model, tree, range(len(tree)), list(index))
        targets = [token for row in paths for token in row.targets]
        yield list(paths), (logits / temperature).log_softmax(-1)[[index[node] for node in predictors], targets]


def _trees(rows: Sequence[Row], most_tokens: int) -> Iterator[tuple[TokenTree, dict[Row, list[int]]]]:
    tree = TokenTree()
    paths: dict[Row, list[int]] = {}
    # Sorting puts the rows that share most side by side.
    for row in sorted(rows, key=lambda row: row.inputs):
        if paths and len(tree) + tree.missing(row.inputs) > most_tokens:
            yield tree, paths
            tree, paths = TokenTree(), {}
        paths[row] = tree.add(row.inputs)
    if paths:
        yield tree, paths
