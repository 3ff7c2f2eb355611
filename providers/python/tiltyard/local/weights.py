"""The weights that train, by name, as they go to an engine or into a checkpoint."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

Weights = Mapping[str, Tensor]


class Refused(Exception):
    """A request that failed and left the worker as it was, so that the worker can go on."""


@contextmanager
def on_disk() -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise Refused(str(error)) from error


def write(file: Path, tensors: Weights) -> None:
    with on_disk():
        save_file({name: tensor.detach().contiguous() for name, tensor in tensors.items()}, file)


@torch.no_grad()
def read_into(file: Path, weights: Weights) -> None:
    """One tensor at a time, so that no second copy of a large model is held."""
    with on_disk(), safe_open(file, "pt") as stored:
        names = stored.keys()
        shapes = {name: tuple(stored.get_slice(name).get_shape()) for name in names}
        if shapes != {name: tuple(weight.shape) for name, weight in weights.items()}:
            raise Refused(f"{file} holds the weights of another model, or of other layers")
        for name, weight in weights.items():
            weight.copy_(stored.get_tensor(name))


@contextmanager
def swapped(weights: Weights, others: Weights) -> Iterator[None]:
    own = {name: weight.data for name, weight in weights.items()}
    try:
        for name, weight in weights.items():
            weight.data = others[name]
        yield
    finally:
        for name, weight in weights.items():
            weight.data = own[name]
