"""A batch of input regions, and the goals to prove over them."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Norm = Literal["linf", "l2"]

# Of the outputs' size: a proof must clear zero by this much.
ROUNDING = 1e-5
# Of each term's size, where large terms could cancel: eight times single precision's rounding.
CANCELLING = 2**-21


@dataclass(frozen=True)
class Regions:
    """Each is a box, (B, n). With `radii`, (B,), only its part within that L2 distance of `centres`."""

    lower: Tensor
    upper: Tensor
    centres: Tensor
    radii: Tensor | None = None

    @classmethod
    def boxes(cls, lower: Tensor, upper: Tensor) -> "Regions":
        return cls(lower, upper, lower / 2 + upper / 2)

    @classmethod
    def around(cls, images: Tensor, radii: Tensor, norm: Norm) -> "Regions":
        """Balls, less what no pixel can reach."""
        lower = (images - radii[:, None]).clamp_min(0)
        upper = (images + radii[:, None]).clamp_max(1)
        return cls(lower, upper, images, radii if norm == "l2" else None)

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, which: Tensor | slice) -> "Regions":
        radii = None if self.radii is None else self.radii[which]
        return Regions(self.lower[which], self.upper[which], self.centres[which], radii)

    def least(self, rows: Tensor) -> Tensor:
        """A lower bound of each row's product with the input: (B, S, n) to (B, S). One region can serve all B."""
        least = dot(rows, self.lower / 2 + self.upper / 2) - dot(rows.abs(), half_width(self.lower, self.upper))
        if self.radii is None:
            return least
        # A value that is at the box's edge cannot move beyond it.
        can_fall = (self.centres > self.lower)[:, None]
        can_rise = (self.centres < self.upper)[:, None]
        free = rows * torch.where(rows > 0, can_fall, can_rise)
        return torch.maximum(least, dot(rows, self.centres) - self.radii[:, None] * free.norm(dim=2))

    def extremes(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The same, with an upper bound."""
        return self.least(rows), -self.least(-rows)

    def over(self, values: Tensor) -> "Regions":
        """What they allow of these values of the input."""
        return Regions(self.lower[:, values], self.upper[:, values], self.centres[:, values], self.radii)

    def worst(self, rows: Tensor) -> Tensor:
        """Points at which those products are least, or nearly."""
        if self.radii is None:
            return torch.where(rows > 0, self.lower[:, None], self.upper[:, None])
        direction = torch.nn.functional.normalize(rows, dim=2)
        return self.nearest(self.centres[:, None] - self.radii[:, None, None] * direction)

    def nearest(self, points: Tensor) -> Tensor:
        """(B, P, n), brought inside."""
        points = points.clamp(self.lower[:, None], self.upper[:, None])
        centres = self.centres[:, None]
        if self.radii is None:
            return points
        lengths: Tensor = (points - centres).norm(dim=2, keepdim=True).clamp_min(1e-30)
        return centres + (points - centres) * (self.radii[:, None, None] / lengths).clamp_max(1)


@dataclass(frozen=True)
class Goals:
    """K goals for each of B regions. One is reached where any of its R rows gives `rows` @ output + `offsets` > 0."""

    rows: Tensor  # (B, K, R, outputs)
    offsets: Tensor  # (B, K, R)

    @classmethod
    def keeping(cls, logits: Tensor, classes: Tensor) -> "Goals":
        """That each image's class stays ahead of every other, the closest rival first."""
        rivals = logits.scatter(1, classes[:, None], -torch.inf).argsort(dim=1, descending=True)[:, :-1]
        identity = torch.eye(logits.shape[1])
        return cls((identity[classes][:, None] - identity[rivals])[:, :, None], torch.zeros(*rivals.shape, 1))

    def __getitem__(self, which: Tensor | slice | tuple[Tensor | slice | int | None, ...]) -> "Goals":
        return Goals(self.rows[which], self.offsets[which])

    def tightened(self, outputs: Tensor) -> "Goals":
        """By the allowance for rounding, given typical outputs (B, outputs)."""
        sizes = (self.rows.abs() * outputs.abs()[:, None, None]).sum(dim=3) + self.offsets.abs()
        least = 0.1 * self.rows.abs().sum(dim=3) * outputs.abs().amax(dim=1).clamp_max(1)[:, None, None]
        return Goals(self.rows, self.offsets - ROUNDING * (sizes + least))

    def margins(self, outputs: Tensor) -> Tensor:
        """For outputs (B, K, P, outputs), how well each reaches its goal: (B, K, P)."""
        return (outputs @ self.rows.transpose(2, 3) + self.offsets[:, :, None]).amax(dim=3)


def half_width(lower: Tensor, upper: Tensor) -> Tensor:
    """With the allowance for rounding."""
    return upper / 2 - lower / 2 + CANCELLING * torch.maximum(-lower, upper)


def dot(rows: Tensor, values: Tensor) -> Tensor:
    """(B, S, n) by (B or 1, n), to (B, S)."""
    return rows @ values[0] if len(values) == 1 else (rows @ values[:, :, None])[:, :, 0]
