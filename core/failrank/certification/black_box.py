"""Attacks that need only a model's scores: bisection along a direction, and a search without gradients."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from failrank.certification.regions import Norm

# The real model rounds otherwise than a copy that was attacked, so an attack may need to go farther.
_STRETCHES = (1.0, 1.01, 1.1, 1.5, 2.5, 5.0)
_PRECISION = 0.002
_MAX_HALVINGS = 30
_ROUNDS = 110
_PROPOSALS = 8
# The squares' share of the image's side falls from the first to the last.
_SIDES = (0.4, 0.05)
# The search goes on at this share of the smallest size that has succeeded.
_NEXT_SHARE = 0.8


@dataclass(frozen=True)
class Attack:
    point: Tensor
    distance: float
    gives: int  # the class there


@dataclass(frozen=True)
class Target:
    """One image, (3, H, W), and the real model whose prediction for it is to be changed."""

    logits: Callable[[Tensor], Tensor]
    image: Tensor
    predicted: int
    norm: Norm
    lead: float  # by which another class must win

    @property
    def reach(self) -> float:
        """No input in [0, 1] is farther from the image."""
        return self.distance((self.image < 0.5).float())

    def distance(self, point: Tensor) -> float:
        return float((point - self.image).norm(torch.inf if self.norm == "linf" else 2))

    def moved(self, changes: Tensor) -> Tensor:
        return (self.image + changes).clamp(0, 1)

    def margins(self, logits: Tensor) -> Tensor:
        """They are below zero where the prediction has changed."""
        rivals = logits.index_fill(1, torch.tensor([self.predicted]), -torch.inf)
        return logits[:, self.predicted] - rivals.amax(dim=1) + self.lead

    def replay(self, point: Tensor) -> Attack | None:
        """The point is run by itself, as its owner would run it."""
        logits = self.logits(point[None])
        return Attack(point, self.distance(point), int(logits.argmax())) if self.margins(logits)[0] < 0 else None


def bisected(target: Target, change: Tensor, precision: float = _PRECISION) -> Attack | None:
    """The nearest attack found in the direction of a change, which should be about large enough."""
    low = 0.0
    for high in _STRETCHES:
        if best := target.replay(target.moved(high * change)):
            break
        low = high
    else:
        return None
    for _ in range(_MAX_HALVINGS):
        if high - low <= precision * high:
            break
        middle = (low + high) / 2
        if found := target.replay(target.moved(middle * change)):
            best = found
            high = middle
        else:
            low = middle
    return best


def square_search(target: Target, random: np.random.Generator) -> Attack | None:
    """The Square Attack (Andriushchenko et al., ECCV 2020), at a size that shrinks whenever it succeeds.

    It moves every value up or down by one amount, under L2 too. It starts with the whole range of the pixels.
    """
    channels, height, width = target.image.shape
    stripes = random.choice(np.array([-1, 1], dtype=np.float32), (_PROPOSALS, channels, 1, width))
    signs = torch.from_numpy(stripes).expand(-1, -1, height, -1)

    def margins_at(size: float, patterns: Tensor) -> Tensor:
        return target.margins(target.logits(target.moved(size * patterns)))

    size = 1.0
    margins = margins_at(size, signs)
    pattern = signs[margins.argmin()]
    margin = margins.min()
    best: Attack | None = None
    for step in range(_ROUNDS + 1):
        if margin < 0 and (found := bisected(target, size * pattern, 0.05)):
            best = found if best is None or found.distance < best.distance else best
            size = _NEXT_SHARE * min(size, float((found.point - target.image).abs().max()))
            margin = margins_at(size, pattern[None])[0]
        if step == _ROUNDS:
            break
        share = _SIDES[0] * (_SIDES[1] / _SIDES[0]) ** (step / _ROUNDS)
        signs = torch.stack([_with_square(pattern, share, random) for _ in range(_PROPOSALS)])
        margins = margins_at(size, signs)
        if len(better := signs[margins < margin]) > 1:  # Squares that help alone mostly help together.
            together = torch.where((better != pattern).any(dim=0), -pattern, pattern)[None]
            signs = torch.cat([signs, together])
            margins = torch.cat([margins, margins_at(size, together)])
        # Where the scores are flat, wandering is the only way to a first success.
        if margins.min() < margin or (best is None and margins.min() == margin):
            pattern = signs[margins.argmin()]
            margin = margins.min()
    ends = [bisected(target, size * pattern), best and bisected(target, best.point - target.image), best]
    return min(filter(None, ends), key=lambda attack: attack.distance, default=None)


def _with_square(pattern: Tensor, share: float, random: np.random.Generator) -> Tensor:
    """A copy with one colour in a random square, which may lie partly outside, so that the edges get their turn."""
    channels, height, width = pattern.shape
    side = math.ceil(share * math.sqrt(height * width))
    top, left = (int(random.integers(1 - side, length)) for length in (height, width))
    changed = pattern.clone()
    square = changed[:, max(top, 0) : top + side, max(left, 0) : left + side]
    colour = torch.tensor(random.choice([-1.0, 1.0], channels), dtype=pattern.dtype).view(-1, 1, 1)
    square[:] = -colour if (square == colour).all() else colour
    return changed
