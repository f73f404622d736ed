"""CROWN with optimised slopes (Xu et al., ICLR 2021). Every step's bound is sound, so the best one counts."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from failrank.certification.bounds import Crown, Range, tighter
from failrank.certification.regions import Goals

_RATE = 0.25
_DECAY = 0.96


class Ascent:
    """Adam, upward. torch's own optimisers import its compiler, which takes seconds of a time limit."""

    def __init__(self, tensors: Sequence[Tensor], rates: Sequence[float], decay: float) -> None:
        self._tensors = [each.requires_grad_() for each in tensors]
        self._rates = rates
        self._decay = decay
        self._steps = 0
        self._moments = [(torch.zeros_like(each), torch.zeros_like(each)) for each in tensors]

    def step(self, objective: Tensor) -> None:
        """Leaves the tensors at zero or above."""
        if not objective.requires_grad:
            return
        gradients = torch.autograd.grad(objective, self._tensors, allow_unused=True)
        self._steps += 1
        size = self._decay ** (self._steps - 1) * math.sqrt(1 - 0.999**self._steps) / (1 - 0.9**self._steps)
        for tensor, gradient, (mean, square), rate in zip(
            self._tensors, gradients, self._moments, self._rates, strict=True
        ):
            if gradient is not None:
                gradient = gradient.nan_to_num(0, 0, 0)
                mean.lerp_(gradient, 0.1)
                square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
                tensor.data.addcdiv_(mean, square.sqrt().add_(1e-10), value=rate * size).clamp_min_(0)


@dataclass(frozen=True)
class Bounds:
    least: Tensor  # (B, K): a goal is proved where this is above zero
    ranges: list[Range]
    choices: dict[int, Tensor]  # by activation, (B, K, n)
    blends: Tensor  # (B, K, R)


def blended(goals: Goals, blends: Tensor) -> tuple[Tensor, Tensor]:
    """If a mixture of a goal's rows is positive, one of them is. Its row (B, K, outputs), and its offset."""
    shares = blends / blends.sum(dim=2, keepdim=True).clamp_min(1e-12)
    return (shares[..., None] * goals.rows).sum(dim=2), (shares * goals.offsets).sum(dim=2)


def bound_goals(
    crown: Crown,
    goals: Goals,
    steps: int = 0,
    throughout: bool = False,
    stop: Callable[[Tensor], bool] = lambda _: False,
) -> Bounds:
    """`throughout` optimises the hidden layers' bounds too, which is tighter and much slower."""
    network = crown.network
    rows = goals.rows.flatten(1, 2)
    by_row = torch.maximum(crown.least(network.output, rows), crown.least_by_intervals(rows))
    best, best_rows = (by_row.view_as(goals.offsets) + goals.offsets).nan_to_num(-torch.inf).max(dim=2)
    blends = torch.zeros_like(goals.offsets).scatter_(2, best_rows[..., None], 1.0)
    counts = {node: 2 * neurons.shape[1] for node, neurons in crown.narrowed.items() if throughout}
    choices = {
        (target, index): lines.first_choice.repeat(1, count, 1)
        for target, count in (counts | {network.output: best.shape[1]}).items()
        for index, lines in crown.lines.items()
        if index <= target
    }
    ascent = Ascent([*choices.values(), blends], [_RATE] * (len(choices) + 1), _DECAY)
    ranges = crown.ranges
    for _ in range(steps):
        if (best > 0).all() or stop(best):
            break
        with torch.enable_grad():
            now = copy.copy(crown)
            if throughout:
                now = Crown(network, crown.regions, crown.ranges, crown.check, choices, crown.narrowed)
            now.choices = choices
            mixed, offsets = blended(goals, blends)
            least = now.least(network.output, mixed) + offsets
            best = torch.fmax(best, least.detach())
            ascent.step(least[best <= 0].sum())
        for choice in choices.values():
            choice.data.clamp_max_(1)
        if throughout:
            ranges = [
                tighter(old, (new[0].detach(), new[1].detach())) for old, new in zip(ranges, now.ranges, strict=True)
            ]
    return Bounds(
        best, ranges, {index: choices[network.output, index].detach() for index in crown.lines}, blends.detach()
    )
