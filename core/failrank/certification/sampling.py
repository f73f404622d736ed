"""A statistical bound on how often random changes alter a prediction. It holds for any model, and is no proof."""

from collections.abc import Iterator

import torch
from scipy.special import betaincinv
from torch import Tensor

from failrank.results import Noise

_BATCH_VALUES = 1_500_000
_MAX_BATCH = 256


def noisy(image: Tensor, noise: Noise, size: float, random: torch.Generator, count: int) -> Tensor:
    """Each value gets its own noise, of this half-width or σ, and is then clipped to [0, 1]."""
    added = torch.empty(count, *image.shape)
    added = (
        added.uniform_(-size, size, generator=random)
        if noise == "uniform"
        else added.normal_(0, size, generator=random)
    )
    return added.add_(image).clamp_(0, 1)


def batch_counts(image: Tensor, samples: int) -> Iterator[int]:
    step = min(max(_BATCH_VALUES // image.numel(), 1), _MAX_BATCH)
    return (min(step, samples - start) for start in range(0, samples, step))


def exact_interval(changed: int, samples: int, confidence: float) -> tuple[float, float]:
    """Clopper and Pearson's two-sided interval. It is valid only if `samples` was fixed before any was seen."""
    tail = (1 - confidence) / 2
    low = betaincinv(changed, samples - changed + 1, tail) if changed else 0
    high = betaincinv(changed + 1, samples - changed, 1 - tail) if changed < samples else 1
    return float(low), float(high)
