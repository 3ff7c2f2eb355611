"""One optimiser step on a batch. Rewards and advantages are decided before they get here."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tiltyard.local.policy import Policy
from tiltyard.local.scoring import Row, score

CLIP = 0.2
DUAL_CLIP = 3.0
MOST_GRADIENT_NORM = 1.0


def clipped_loss(logprobs: Tensor, sampled_logprobs: Tensor, advantages: Tensor) -> Tensor:
    """GRPO's loss for each token: PPO's clipped ratio, with a cap where the advantage is negative."""
    ratio = (logprobs - sampled_logprobs).clamp(-20, 20).exp()
    loss = torch.maximum(-advantages * ratio, -advantages * ratio.clamp(1 - CLIP, 1 + CLIP))
    return torch.where(advantages < 0, torch.minimum(loss, -advantages * DUAL_CLIP), loss)


class Trainer:
    def __init__(
        self, policy: Policy, lora_rank: int, top_layers: int | None, micro_batch_tokens: int, momentum: float
    ) -> None:
        self._policy = policy
        self._parameters = policy.unfreeze(lora_rank, top_layers)
        self._micro_batch_tokens = micro_batch_tokens
        # One optimiser each: Adam's moments from one objective would misjudge the other's gradients.
        self._imitating = torch.optim.Adam(self._parameters)
        self._reinforcing = torch.optim.Adam(self._parameters, betas=(momentum, 0.999))

    def imitate(self, rows: Sequence[Row], learning_rate: float) -> dict[str, float]:
        """Raises the likelihood of the tokens at mask 1."""
        tokens = sum(sum(row.mask) for row in rows)
        total = 0.0
        for _, logprobs in score(self._policy, rows, 1.0, self._micro_batch_tokens):
            total += _backward(-logprobs.sum() / tokens)
        return {"loss": total, "gradientNorm": self._step(self._imitating, learning_rate)}

    def reinforce(self, rows: Sequence[Row], learning_rate: float, temperature: float, tokens: int) -> dict[str, float]:
        """Averages the loss over `tokens`, which also counts the rows left out for having no advantage."""
        # The warm start is over, and its moments are twice the size of what trains.
        self._imitating.state.clear()
        total = 0.0
        gaps = []
        for part, logprobs in score(self._policy, rows, temperature, self._micro_batch_tokens):
            sampled = logprobs.new_tensor([value for row in part for value in row.logprobs])
            advantages = logprobs.new_tensor([row.advantage for row in part for _ in row.targets])
            total += _backward(clipped_loss(logprobs, sampled, advantages).sum() / tokens)
            gaps.append((logprobs.detach() - sampled).abs())
        gap = torch.cat(gaps)
        return {
            "loss": total,
            "gradientNorm": self._step(self._reinforcing, learning_rate),
            "meanLogprobGap": float(gap.mean()),
            "maxLogprobGap": float(gap.max()),
        }

    def _step(self, optimiser: torch.optim.Optimizer, learning_rate: float) -> float:
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, MOST_GRADIENT_NORM, error_if_nonfinite=True)
        for group in optimiser.param_groups:
            group["lr"] = learning_rate
        optimiser.step()
        optimiser.zero_grad()
        return float(norm)


def _backward(loss: Tensor) -> float:
    torch.autograd.backward(loss)
    return float(loss.detach())
