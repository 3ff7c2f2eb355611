"""Linear layers on x86 through oneDNN. PyTorch gives float32 products to MKL, which is half as fast on AMD's cores."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

# With fewer rows a product only waits for memory, and MKL starts sooner.
LEAST_ROWS = 3


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The operator that `torch.compile` uses. It takes plain tensors, and has no gradient of its own."""
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs if weight.requires_grad else None, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        for_inputs, for_weight, for_bias = context.needs_input_grad
        rows = gradient.flatten(0, -2)
        return (
            _product(gradient, weight.T) if for_inputs else None,
            _product(rows.T, inputs.flatten(0, -2).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def _forward(layer: torch.nn.Linear, inputs: Tensor) -> Tensor:
    if inputs.numel() < LEAST_ROWS * layer.in_features:
        return torch.nn.functional.linear(inputs, layer.weight, layer.bias)
    if not torch.is_grad_enabled():
        return _product(inputs, layer.weight, layer.bias)
    outputs: Tensor = _Linear.apply(inputs, layer.weight, layer.bias)
    return outputs


def speed_up_linear_layers(model: torch.nn.Module) -> None:
    if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.forward = partial(_forward, layer)  # type: ignore[method-assign]
