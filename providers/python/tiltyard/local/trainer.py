"""Optimiser steps on a batch. Rewards, advantages and each row's share of the loss are decided before they get here."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from tiltyard.local.objective import Objective, divergence
from tiltyard.local.policy import Policy
from tiltyard.local.scoring import Row, score
from tiltyard.local.weights import Refused, Weights, read_into, swapped, write

MOST_GRADIENT_NORM = 1.0
WEIGHTS, OPTIMISER, REFERENCE = "weights.safetensors", "optimiser.safetensors", "reference.safetensors"


class Trainer:
    def __init__(self, policy: Policy, micro_batch_tokens: int, momentum: float) -> None:
        self._policy = policy
        self._weights = policy.trainable
        self._micro_batch_tokens = micro_batch_tokens
        # One optimiser each: Adam's moments from one objective would misjudge the other's gradients.
        self._imitating = torch.optim.Adam(self._weights.values())
        self._reinforcing = torch.optim.Adam(self._weights.values(), betas=(momentum, 0.999))
        self._reference: Weights | None = None
        self.optimiser_steps = 0

    def imitate(self, rows: Sequence[Row], learning_rate: float) -> dict[str, float]:
        """Raises the likelihood of the tokens at mask 1."""
        tokens = sum(sum(row.mask) for row in rows)
        total = 0.0
        for _, logprobs in score(self._policy, rows, 1.0, self._micro_batch_tokens):
            total += _backward(-logprobs.sum() / tokens)
        return {"loss": total, "gradientNorm": self._step(self._imitating, learning_rate)}

    def reinforce(
        self,
        parts: Sequence[Sequence[Row]],
        objective: Objective,
        learning_rate: float,
        temperature: float,
        is_cancelled: Callable[[], bool] = lambda: False,
    ) -> dict[str, float]:
        """Takes one optimiser step a part. Every part's ratio is to the weights as they were before the first."""
        # The warm start is over, and its moments are twice the size of what trains.
        self._imitating.state.clear()
        reference = self._reference_logprobs(parts, temperature) if objective.kl else {}
        before = self._logprobs([row for rows in parts[1:] for row in rows], temperature)
        totals: dict[str, float] = defaultdict(float)
        gaps, stale_gaps = [], []
        for rows in parts:
            for some, logprobs in score(self._policy, rows, temperature, self._micro_batch_tokens):
                if is_cancelled():
                    self._reinforcing.zero_grad()
                    raise Refused("cancelled")
                lengths = [len(row.logprobs) for row in some]
                given = logprobs.new_tensor(
                    [math.nan if each is None else each for row in some for each in row.logprobs]
                )
                advantages, shares, fresh = logprobs.new_tensor(
                    [(row.advantage, row.share, at >= row.stale) for row in some for at in range(len(row.logprobs))]
                ).T
                old = logprobs.detach() if rows is parts[0] else torch.cat([before[row] for row in some])
                # An observation's token was never sampled, so there is nothing to correct for.
                known = ~given.isnan()
                sampled = torch.where(known, given, old)
                log_ratios = logprobs - (sampled if objective.importance == "off" else old)
                weights = objective.importance_weights(old - sampled, lengths)
                clipped = objective.clipped(log_ratios, advantages)
                loss = clipped * weights
                if objective.kl:
                    apart = divergence(logprobs, torch.cat([reference[row] for row in some]))
                    loss = loss + objective.kl * apart
                    totals["kl"] += float(apart.detach().sum())
                totals["loss"] += _backward((loss * shares).sum())
                totals["clipped"] += int((clipped != -advantages * log_ratios.exp()).sum())
                totals["truncated"] += int((weights >= objective.importance_cap).sum())
                gaps.append((old - sampled).abs()[known & fresh.bool()])
                stale_gaps.append((old - sampled).abs()[known & ~fresh.bool()])
            totals["norm"] += self._step(self._reinforcing, learning_rate)
        gap, stale_gap = torch.cat(gaps), torch.cat(stale_gaps)
        tokens = sum(len(row.logprobs) for rows in parts for row in rows)
        return {
            "loss": totals["loss"] / len(parts),
            "gradientNorm": totals["norm"] / len(parts),
            "clippedShare": totals["clipped"] / tokens,
            "truncatedShare": totals["truncated"] / tokens,
            **({"kl": totals["kl"] / tokens} if objective.kl else {}),
            **({"meanLogprobGap": float(gap.mean()), "maxLogprobGap": float(gap.max())} if len(gap) else {}),
            **({"meanStaleGap": float(stale_gap.mean())} if len(stale_gap) else {}),
        }

    def checkpoint(self, folder: Path) -> None:
        state = self._reinforcing.state
        moments = {
            f"{name}:{key}": value for name, each in self._weights.items() for key, value in state.get(each, {}).items()
        }
        write(folder / WEIGHTS, self._weights)
        write(folder / OPTIMISER, moments)
        if self._reference:
            write(folder / REFERENCE, self._reference)

    def restore(self, folder: Path) -> None:
        read_into(folder / WEIGHTS, self._weights)
        places = {name: index for index, name in enumerate(self._weights)}
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for entry, value in load_file(folder / OPTIMISER).items():
            name, key = entry.split(":")
            moments[places[name]][key] = value.clone()
        self._reinforcing.load_state_dict(self._reinforcing.state_dict() | {"state": dict(moments)})
        if (folder / REFERENCE).exists():
            self._reference = self._copy()
            read_into(folder / REFERENCE, self._reference)

    def _copy(self) -> Weights:
        return {name: weight.detach().clone() for name, weight in self._weights.items()}

    def _reference_logprobs(self, parts: Sequence[Sequence[Row]], temperature: float) -> dict[Row, Tensor]:
        """The reference is the policy as RL found it, so a warm start is part of it."""
        self._reference = self._reference or self._copy()
        with swapped(self._weights, self._reference):
            return self._logprobs([row for rows in parts for row in rows], temperature)

    @torch.no_grad()
    def _logprobs(self, rows: Sequence[Row], temperature: float) -> dict[Row, Tensor]:
        return {
            row: values
            for some, logprobs in score(self._policy, rows, temperature, self._micro_batch_tokens)
            for row, values in zip(some, logprobs.split([len(row.logprobs) for row in some]), strict=True)
        }

    def _step(self, optimiser: torch.optim.Optimizer, learning_rate: float) -> float:
        norm = torch.nn.utils.clip_grad_norm_(self._weights.values(), MOST_GRADIENT_NORM, error_if_nonfinite=True)
        for group in optimiser.param_groups:
            group["lr"] = learning_rate
        optimiser.step()
        optimiser.zero_grad()
        self.optimiser_steps += 1
        return float(norm)


def _backward(loss: Tensor) -> float:
    torch.autograd.backward(loss)
    return float(loss.detach())
