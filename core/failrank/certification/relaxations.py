"""Lines below and above an activation on an interval. Each has a free choice in [0, 1], and every choice is sound."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from failrank.certification.regions import CANCELLING, dot

_TINY = 1e-12
# Of a range's width. Chosen on training images of the demo and of a CIFAR-10 model.
_LEAN = 0.06


class Bands(NamedTuple):
    """In one region, the lines of the first choice: the one below each neuron, then the one above."""

    slopes: Tensor  # (2, n)
    heights: Tensor  # (2, 2, n): for each line, the least and the greatest of the activation less slope times input
    bent: Tensor  # (n,): elsewhere the activation is its slope times its input


class Relaxation(ABC):
    """`lower` and `upper` are (B, n), and `first_choice` is (B, 1, n)."""

    first_choice: Tensor

    @abstractmethod
    def backward(self, rows: Tensor, choice: Tensor | None) -> tuple[Tensor, Tensor]:
        """Rows and constants over the input that are nowhere above `rows` @ the activation, (B, S, n)."""

    @abstractmethod
    def bands(self, region: int) -> Bands: ...


class ReluLines(Relaxation):
    """Above, the chord. Below, a line through zero whose slope is the choice.

    The first choice is CROWN's, or else follows the value at the region's centre. It then leans to zero, because a
    bound that uses the line below is least where that neuron has fallen.
    """

    def __init__(self, lower: Tensor, upper: Tensor, centres: Tensor | None = None) -> None:
        self._lower = lower
        self._upper = upper
        self.unstable = (lower < 0) & (upper > 0)
        chord = upper / torch.where(self.unstable, upper - lower, 1)
        self.slopes = torch.where(self.unstable, chord, (lower >= 0).float())
        self.gaps = -(1 + CANCELLING) * self.slopes * lower.clamp_max(0)
        rising = self.slopes.detach() > 0.5
        if centres is not None:
            rising = torch.where(self.unstable, centres > _LEAN * (upper - lower), rising)
        self.first_choice = rising.float()[:, None]

    def backward(self, rows: Tensor, choice: Tensor | None) -> tuple[Tensor, Tensor]:
        falling = rows.clamp_max(0)
        slopes = self.slopes[:, None]
        below = self.first_choice if choice is None else torch.where(self.unstable[:, None], choice, slopes)
        return torch.addcmul(rows * below, falling, slopes - below), dot(falling, self.gaps)

    def bands(self, region: int) -> Bands:
        slopes = torch.stack([self.first_choice[region, 0], self.slopes[region]])
        tops = (1 + CANCELLING) * torch.maximum(-slopes * self._lower[region], (1 - slopes) * self._upper[region])
        return Bands(slopes, torch.stack([torch.zeros_like(tops), tops], dim=1), self.unstable[region])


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
        least, greatest = _tanh_heights(slopes, self._lower, self._upper)
        return rows * slopes, (rows * torch.where(rows > 0, least, greatest)).sum(dim=2)

    def bands(self, region: int) -> Bands:
        slopes = (self._least[region] + self._span[region] * self.first_choice[region]).expand(2, -1)
        heights = torch.stack(_tanh_heights(slopes, self._lower[region], self._upper[region]), dim=1)
        return Bands(slopes, heights, torch.ones_like(slopes[0], dtype=torch.bool))


def _tanh_heights(slopes: Tensor, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """The curve is farthest from a line at an end, or where it has that line's slope."""
    parallel = (1 - slopes.detach()).clamp(0, 1).sqrt().atanh()
    ends = [lower.expand_as(slopes), upper.expand_as(slopes)]
    points = torch.stack([*ends, *(torch.clamp(sign * parallel, *ends) for sign in (1, -1))])
    heights = points.tanh() - slopes * points
    return heights.amin(dim=0), heights.amax(dim=0)


def relaxation(kind: str, lower: Tensor, upper: Tensor, centres: Tensor | None = None) -> Relaxation:
    return ReluLines(lower, upper, centres) if kind == "relu" else TanhLines(lower, upper)
