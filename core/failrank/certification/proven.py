"""PROVEN (Weng et al., ICML 2019): how much random noise a prediction withstands with a stated probability.

Within a box, CROWN's linear bound is below each margin. So the chance of a failure is at most that of the noise
leaving the box, plus the chances that the bounds fall to zero. This is no proof that a failure cannot happen.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from scipy.special import ndtri
from torch import Tensor

from failrank.certification.bounds import Crown
from failrank.certification.network import Network
from failrank.certification.radius import NestedBounds, largest_proved, slope_distances
from failrank.certification.regions import Goals, Regions, dot

Noise = Literal["uniform", "gaussian"]


def failure_chances(
    network: Network,
    images: Tensor,
    goals: Goals,
    sizes: Tensor,
    noise: Noise,
    outside: float,
    bound: Callable[[Regions], Crown] | None = None,
) -> Tensor:
    """Upper bounds, as logarithms. Each value gets its own noise, and is then clipped to [0, 1].

    `sizes` are the uniform noise's half-width, or the Gaussian's σ, which leaves the box with a chance of `outside`.
    """
    reach = 1.0 if noise == "uniform" else -float(ndtri(outside / 2 / images.shape[1]))
    regions = Regions.around(images, reach * sizes, "linf")
    size = sizes[:, None]
    crown = bound(regions) if bound else Crown(network, regions)
    rows, constants = crown.linear_bound(network.output, goals.rows[:, :, 0])
    means = images + size * (_lift(images / size, noise) - _lift((1 - images) / size, noise))
    # Hoeffding's inequality, or the Gaussian's concentration, which clipping cannot weaken.
    spreads = (regions.upper - regions.lower) / 2 if noise == "uniform" else size.expand_as(images)
    margins = (dot(rows, means) + constants + goals.offsets[:, :, 0]).clamp_min(0)
    chances = (-margins.square() / (2 * dot(rows.square(), spreads.square())).clamp_min(1e-30)).logsumexp(dim=1)
    return chances if noise == "uniform" else chances.logaddexp(torch.tensor(math.log(outside)))


def _lift(room: Tensor, noise: Noise) -> Tensor:
    """What clipping adds to the mean of noise of size 1, at this distance above the limit."""
    if noise == "uniform":
        return (1 - room).clamp_min(0).square() / 4
    return torch.exp(-room.square() / 2) / math.sqrt(2 * math.pi) - room * torch.erfc(room / math.sqrt(2)) / 2


@torch.no_grad()
def noise_levels(network: Network, images: Tensor, goals: Goals, noise: Noise, confidence: float) -> Tensor:
    """For each image the largest size found at which the prediction stands with at least this probability."""
    allowed = 1 - confidence
    outside = 0.0 if noise == "uniform" else allowed / 2
    nested = NestedBounds(network)

    def attempt(which: Tensor, sizes: Tensor) -> Tensor:
        bound = partial(nested.crown, which, sizes=sizes)
        chances = failure_chances(network, images[which], goals[which], sizes, noise, outside, bound)
        # The logarithm of the chance within the box goes with the inverse square of the size.
        inside = (chances.double().exp() - outside).clamp(1e-9 * allowed, 1 - 1e-9)
        return (math.log(allowed - outside) / inside.log()).float()

    guesses = slope_distances(network, images, goals, "linf")[1]
    first = guesses * (1.0 if noise == "uniform" else 0.22)
    return largest_proved(attempt, first, torch.ones_like(first), 0.02)
