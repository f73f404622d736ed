"""Lines below and above an activation on an interval. Each has a free choice in [0, 1], and every choice is sound."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from failrank.certification.regions import CANCELLING, dot

_TINY = 1e-12


class Relaxation(ABC):
    """`lower` and `upper` are (B, n), and `first_choice` is (B, 1, n)."""

    first_choice: Tensor

    @abstractmethod
    def backward(self, rows: Tensor, choice: Tensor | None) -> tuple[Tensor, Tensor]:
        """Rows and constants over the input that are nowhere above `rows` @ the activation, (B, S, n)."""


class ReluLines(Relaxation):
    """Above, the chord. Below, a line through zero whose slope is the choice."""

    def __init__(self, lower: Tensor, upper: Tensor) -> None:
        self.unstable = (lower < 0) & (upper > 0)
        chord = upper / torch.where(self.unstable, upper - lower, 1)
        self.slopes = torch.where(self.unstable, chord, (lower >= 0).float())
        self.gaps = -(1 + CANCELLING) * self.slopes * lower.clamp_max(0)
        self.first_choice = (self.slopes.detach() > 0.5).float()[:, None]

    def backward(self, rows: Tensor, choice: Tensor | None) -> tuple[Tensor, Tensor]:
        falling = rows.clamp_max(0)
        slopes = self.slopes[:, None]
        below = self.first_choice if choice is None else torch.where(self.unstable[:, None], choice, slopes)
        return torch.addcmul(rows * below, falling, slopes - below), dot(falling, self.gaps)


class TanhLines(Relaxation):
    """The choice sets a slope between the least and the greatest on the interval. Both lines then touch the curve."""

    def __init__(self, lower: Tensor, upper: Tensor) -> None:
        self._lower = lower[:, None]
        self._upper = upper[:, None]
        low = self._lower.detach()
        high = self._upper.detach()
        self._least = 1 - torch.maximum(low.abs(), high.abs()).tanh() ** 2
        self._span = 1 - torch.zeros_like(low).clamp(low, high).tanh() ** 2 - self._least
        chord = (high.tanh() - low.tanh()) / (high - low).clamp_min(_TINY)
        self.first_choice = ((chord - self._least) / self._span.clamp_min(_TINY)).clamp(0, 1)

    def backward(self, rows: Tensor, choice: Tensor | None) -> tuple[Tensor, Tensor]:
        slopes = self._least + self._span * (self.first_choice if choice is None else choice)
        # The curve is farthest from a line at an end, or where it has that line's slope.
        parallel = (1 - slopes.detach()).clamp(0, 1).sqrt().atanh()
        ends = [self._lower.expand_as(slopes), self._upper.expand_as(slopes)]
        points = torch.stack([*ends, *(torch.clamp(sign * parallel, *ends) for sign in (1, -1))])
        heights = points.tanh() - slopes * points
        return rows * slopes, (rows * torch.where(rows > 0, heights.amin(dim=0), heights.amax(dim=0))).sum(dim=2)


def relaxation(kind: str, lower: Tensor, upper: Tensor) -> Relaxation:
    return ReluLines(lower, upper) if kind == "relu" else TanhLines(lower, upper)
