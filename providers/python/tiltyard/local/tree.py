"""Sequences merged at their shared prefixes, so that a model computes each distinct token once.

A node attends to its ancestors alone, at its own depth. It therefore gets the logits that it
would get in its sequence by itself.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, PreTrainedModel

ROOT = -1
ATTENTION = "token_tree"
# Queries attend in blocks, each to the union of its members' ancestors. A larger block gathers
# a shared prefix less often, and wastes more work on other members' branches.
BLOCK = 64

# The keys, or the values, of a pass's nth attention. A model may call one layer's more than once.
Slot = tuple[int, str]
# Takes a slot's rows for the nodes of a pass, and gives them with those of earlier passes, by node.
Join = Callable[[Slot, Tensor], Tensor]


class TokenTree:
    """Nodes are numbered as they are added, so a parent always comes before its children."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, ids: Sequence[int], under: int = ROOT) -> list[int]:
        """The node of each id, made where it is missing."""
        path = []
        for token in ids:
            node = self._children.setdefault((under, token), len(self))
            if node == len(self):
                self.tokens.append(token)
                self.parents.append(under)
                self.depths.append(0 if under == ROOT else self.depths[under] + 1)
            path.append(node)
            under = node
        return path

    def visibility(self, queries: Sequence[int]) -> tuple[list[int], np.ndarray]:
        """The nodes that any query sees, and a mask of [query, those nodes]."""
        seen_by: dict[int, int] = {}
        for row, node in enumerate(queries):
            seen_by[node] = 1 << row
            while (node := self.parents[node]) != ROOT and node not in seen_by:
                seen_by[node] = 0
        keys = sorted(seen_by)
        for node in reversed(keys):
            if self.parents[node] != ROOT:
                seen_by[self.parents[node]] |= seen_by[node]
        bits = np.array([seen_by[node] for node in keys], dtype=np.uint64)
        rows = np.arange(len(queries), dtype=np.uint64)
        return keys, ((bits[None, :] >> rows[:, None]) & np.uint64(1)).astype(bool)


@dataclass(frozen=True)
class _Pass:
    blocks: list[tuple[Tensor, Tensor]]
    join: Join | None
    calls: Iterator[int] = field(default_factory=count)


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    tree_pass: _Pass,
    scaling: float | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    keys, values = key[0].transpose(0, 1), value[0].transpose(0, 1)
    if join := tree_pass.join:
        call = next(tree_pass.calls)
        keys, values = join((call, "keys"), keys), join((call, "values"), values)
    outputs = [
        torch.nn.functional.scaled_dot_product_attention(
            queries,
            keys.index_select(0, visible).transpose(0, 1)[None],
            values.index_select(0, visible).transpose(0, 1)[None],
            attn_mask=mask,
            scale=scaling,
            enable_gqa=True,
        )
        for queries, (visible, mask) in zip(query.split(BLOCK, dim=2), tree_pass.blocks, strict=True)
    ]
    return torch.cat(outputs, dim=2).transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attend)


def tree_logits(
    model: PreTrainedModel,
    tree: TokenTree,
    nodes: Sequence[int],
    wanted: Sequence[int],
    join: Join | None = None,
) -> Tensor:
    """Runs `nodes`, in rising order, and gives logits for those in `wanted`.

    Every ancestor must be among `nodes`, or come from `join`. Without that, `nodes` is the whole tree.
    """

    def tensor(values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=model.device)

    blocks = []
    for start in range(0, len(nodes), BLOCK):
        visible, mask = tree.visibility(nodes[start : start + BLOCK])
        bias = torch.where(torch.from_numpy(mask), 0.0, -torch.inf).to(model.device, model.dtype)
        blocks.append((tensor(visible), bias))
    row_of = {node: row for row, node in enumerate(nodes)}
    logits: Tensor = model(
        input_ids=tensor([tree.tokens[node] for node in nodes])[None],
        position_ids=tensor([tree.depths[node] for node in nodes])[None],
        logits_to_keep=tensor([row_of[node] for node in wanted]),
        use_cache=False,
        tree_pass=_Pass(blocks, join),
    ).logits
    return logits[0].float()


def adopt_tree_attention(model: PreTrainedModel) -> bool:
    """Switches the model to token trees if that leaves its logits as they are, and says whether it did."""
    config = model.config.get_text_config()
    # A window or a cap shows only on inputs longer or larger than the probe below.
    windowed = getattr(config, "sliding_window", None) and getattr(config, "use_sliding_window", True)
    other_layers = set(getattr(config, "layer_types", None) or []) - {"full_attention"}
    if windowed or other_layers or getattr(config, "attn_logit_softcapping", None):
        return False

    sequences = [[5, 9, 14, 20, 27, 35, 44], [5, 9, 14, 21, 28, 36]]
    tree = TokenTree()
    path = [tree.add(ids) for ids in sequences][-1]
    original = model.config._attn_implementation
    with torch.no_grad():
        expected = model(input_ids=torch.tensor(sequences[-1:], device=model.device)).logits[0].float()
        try:
            model.set_attn_implementation(ATTENTION)
            error = (tree_logits(model, tree, range(len(tree)), path) - expected).norm() / expected.norm()
            if error < (1e-4 if model.dtype == torch.float32 else 3e-2):
                return True
        except Exception:  # noqa: S110 - however an architecture refuses, the answer is the same
            pass
    model.set_attn_implementation(original or "eager")
    return False
