"""The keys and values of the nodes that sampling has computed."""

from collections.abc import Sequence

import psutil
import torch
from torch import Tensor
from transformers import PreTrainedModel

from tiltyard.local.tree import Slot, TokenTree, tree_logits


class KeyValueCache:
    def __init__(self) -> None:
        self._rows: dict[Slot, Tensor] = {}

    def logits(self, model: PreTrainedModel, tree: TokenTree, nodes: Sequence[int], wanted: Sequence[int]) -> Tensor:
        """Runs `nodes`, whose other ancestors it must hold, and keeps them too."""
        places = torch.tensor(nodes, device=model.device)

        def join(slot: Slot, made: Tensor) -> Tensor:
            rows = self._rows.get(slot, made[:0])
            if len(rows) < len(tree):
                grown = made.new_empty((len(tree) * 3 // 2, *made.shape[1:]))
                grown[: len(rows)] = rows
                rows = self._rows[slot] = grown
            return rows.index_copy_(0, places, made)

        return tree_logits(model, tree, nodes, wanted, join)

    def bytes_per_node(self) -> int:
        return sum(rows[0].nbytes for rows in self._rows.values())


@torch.no_grad()
def cache_capacity(model: PreTrainedModel) -> int:
    """How many nodes fit in a quarter of a GPU's free memory, or a tenth of the machine's."""
    tree, cache = TokenTree(), KeyValueCache()
    cache.logits(model, tree, tree.add([0]), [0])
    on_cuda = model.device.type == "cuda"
    budget = torch.cuda.mem_get_info(model.device)[0] // 4 if on_cuda else psutil.virtual_memory().total // 10
    return int(budget // cache.bytes_per_node())
