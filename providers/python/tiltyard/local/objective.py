"""The loss of each sampled token. The formulas are veRL's."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

DUAL_CLIP = 3.0


@dataclass(frozen=True)
class Objective:
    clip_low: float = 0.2
    clip_high: float = 0.2
    kl: float = 0.0
    importance: Literal["token", "sequence", "off"] = "token"
    importance_cap: float = 2.0

    def clipped(self, log_ratios: Tensor, advantages: Tensor) -> Tensor:
        """PPO's clipped ratio, with a cap where the advantage is negative."""
        ratio = log_ratios.clamp(-20, 20).exp()
        loss = torch.maximum(-advantages * ratio, -advantages * ratio.clamp(1 - self.clip_low, 1 + self.clip_high))
        return torch.where(advantages < 0, torch.minimum(loss, -advantages * DUAL_CLIP), loss)

    def importance_weights(self, log_ratios: Tensor, lengths: list[int]) -> Tensor:
        """Corrects for the weights that sampled having been older. `log_ratios` holds rows of `lengths`, end to end."""
        if self.importance == "off":
            return torch.ones_like(log_ratios)
        if self.importance == "sequence":
            log_ratios = torch.cat([row.sum().expand(len(row)) for row in log_ratios.split(lengths)])
        return log_ratios.clamp(-20, 20).exp().clamp(max=self.importance_cap)


def divergence(logprobs: Tensor, reference: Tensor) -> Tensor:
    """The k3 estimate of the KL divergence from the reference, which is never negative."""
    log_ratio = (reference - logprobs).clamp(-20, 20)
    return (log_ratio.exp() - log_ratio - 1).clamp(-10, 10)
