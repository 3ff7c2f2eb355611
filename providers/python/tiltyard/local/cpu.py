"""A faster product for the few rows of a decoding step on x86."""

from functools import partial

import torch
from torch import Tensor

# Within this range MKL computes W·xᵀ about twice as fast as x·Wᵀ. Outside it, the two are level.
NARROW = range(5, 56)


def _linear(layer: torch.nn.Linear, inputs: Tensor) -> Tensor:
    if inputs.numel() // layer.in_features not in NARROW:
        return torch.nn.functional.linear(inputs, layer.weight, layer.bias)
    outputs = (layer.weight @ inputs.reshape(-1, layer.in_features).T).T.contiguous().view(*inputs.shape[:-1], -1)
    return outputs if layer.bias is None else outputs + layer.bias


def speed_up_decoding(model: torch.nn.Module) -> None:
    if torch.backends.mkl.is_available():
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.forward = partial(_linear, layer)  # type: ignore[method-assign]
