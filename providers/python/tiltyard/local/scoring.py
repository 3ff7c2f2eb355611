"""The log-probabilities of the tokens at mask 1, with gradients, in pieces that fit in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import torch
from torch import Tensor
from transformers import PreTrainedModel

from tiltyard.local.policy import Policy
from tiltyard.local.prefix import Prefix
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
    """Yields some of the rows with their log-probabilities end to end, until all are done.

    Go backward from each piece before taking the next. The gradient is whole only once the iterator has ended.
    """
    rows = [row for row in rows if any(row.mask)]
    if not policy.shares_prefixes:
        for row in rows:
            logprobs = (_own_logits(policy, row) / temperature).log_softmax(-1)
            yield [row], logprobs[range(len(logprobs)), row.targets]
        return
    # Sorting puts the rows that share most side by side.
    rows.sort(key=lambda row: row.inputs)
    for prefix, some in _pieces(policy.model, rows, Prefix(), most_tokens):
        tree = TokenTree()
        paths = {row: tree.add(row.inputs) for row in some}
        predictors = [path[position] for row, path in paths.items() for position in row.positions]
        index = {node: at for at, node in enumerate(dict.fromkeys(predictors))}
        logits = tree_logits(policy.model, tree, range(len(prefix.ids), len(tree)), list(index), prefix.join)
        targets = [token for row in some for token in row.targets]
        yield some, (logits / temperature).log_softmax(-1)[[index[node] for node in predictors], targets]


def _own_logits(policy: Policy, row: Row) -> Tensor:
    model = policy.model
    if policy.vision:
        inputs = policy.vision.inputs([(row.inputs, row.seen)])
        wanted = torch.tensor(row.positions, device=model.device)
        logits: Tensor = model(**inputs, logits_to_keep=wanted, use_cache=False).logits[0]
    else:
        ids = torch.tensor([row.inputs], device=model.device)
        logits = model(input_ids=ids, use_cache=False).logits[0, row.positions]
    return logits.float()


def _pieces(
    model: PreTrainedModel, rows: list[Row], prefix: Prefix, most_tokens: int
) -> Iterator[tuple[Prefix, list[Row]]]:
    """Rows that fit one pass, each time with the start of their prompts that has been computed and is still held."""
    if len(rows) == 1 or len(_grown(TokenTree(), rows)) <= most_tokens:
        if rows:
            yield prefix, rows
        return
    # A prompt's last token predicts the first of the response, so its logits belong to each pass.
    columns = zip(*(row.prompt[:-1] for row in rows), strict=False)
    shared = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    branches: dict[int | Row, list[Row]] = defaultdict(list)
    for row in rows:
        branches[row.prompt[len(shared)] if len(row.prompt) > len(shared) + 1 else row].append(row)
    with prefix.extended(model, shared) as longer:
        for some in _packed(list(branches.values()), most_tokens):
            yield from _pieces(model, some, longer, most_tokens)


def _packed(branches: list[list[Row]], most_tokens: int) -> list[list[Row]]:
    """Joins neighbours for as long as their tree has at most so many tokens."""
    packs: list[list[Row]] = []
    tree = TokenTree()
    for branch in branches:
        if packs and len(_grown(tree, branch)) <= most_tokens:
            packs[-1] += branch
        else:
            packs.append([*branch])
            tree = _grown(TokenTree(), branch)
    return packs


def _grown(tree: TokenTree, rows: list[Row]) -> TokenTree:
    for row in rows:
        tree.add(row.inputs)
    return tree
