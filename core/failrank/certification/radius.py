"""Searching for the largest region around each image in which its prediction is proved to stand."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from failrank.certification.bounds import Crown, Range
from failrank.certification.network import Network
from failrank.certification.optimising import bound_goals
from failrank.certification.regions import Goals, Norm, Regions

# For some of the images and a size for each: how well the proof went. Above zero is proved.
Attempt = Callable[[Tensor, Tensor], Tensor]

_TRIES = 12
_PRECISION = 0.02
_SLOPE_STEPS = 10
_BATCH_COST = 3e9
# High, so that the first try usually fails, and its ranges serve all the rest.
_FIRST_SHARE = 0.8


class NestedBounds:
    """A larger region's ranges hold in a smaller one, and settle most neurons there at no cost."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._found: dict[int, dict[float, list[Range]]] = defaultdict(dict)  # By image and size.

    def crown(self, which: Tensor, regions: Regions, sizes: Tensor) -> Crown:
        tries = [(self._found[image], size) for image, size in zip(which.tolist(), sizes.tolist(), strict=True)]
        outer = [found[min(larger)] for found, size in tries if (larger := [each for each in found if each >= size])]
        known = [_joined(node) for node in zip(*outer, strict=True)] if len(outer) == len(tries) else None
        crown = Crown(self._network, regions, known)
        for place, (found, size) in enumerate(tries):
            found[size] = [(lower[place], upper[place]) for lower, upper in crown.ranges]
        return crown


def _joined(ranges: Sequence[Range]) -> Range:
    return torch.stack([lower for lower, _ in ranges]), torch.stack([upper for _, upper in ranges])


def batch_size(network: Network) -> int:
    neurons = sum(network.widths[index] for index in network.activations) + network.widths[-1]
    return int(min(max(_BATCH_COST / (neurons * network.costs[-1]), 1), 32))


def largest_proved(
    attempt: Attempt, at_zero: Tensor, first: Tensor, most: Tensor, precision: float = _PRECISION
) -> Tensor:
    """Only a size that was itself proved is returned, so the search needs no monotony to be sound."""
    proved = torch.zeros_like(first)
    failed = torch.full_like(first, torch.inf)
    above = at_zero.clone()
    below = torch.zeros_like(first)
    sizes = torch.minimum(first, most)
    for _ in range(_TRIES):
        (left,) = torch.where((at_zero > 0) & (proved < (1 - precision) * torch.minimum(failed, most)))
        if len(left) == 0:
            break
        scores = attempt(left, sizes[left]).nan_to_num(-1e30, 1e30, -1e30)
        good = left[scores > 0]
        bad = left[scores <= 0]
        proved[good] = sizes[good]
        above[good] = scores[scores > 0]
        failed[bad] = sizes[bad]
        below[bad] = scores[scores <= 0]
        # Bounds fall ever faster with size, so a straight line between the two ends aims too low.
        share = (above / (above - below).clamp_min(1e-30)).pow(0.75).clamp(0.2, 0.8)
        sizes = torch.where(failed.isinf(), torch.minimum(1.6 * proved, most), proved + share * (failed - proved))
    return proved


def slope_distances(network: Network, images: Tensor, goals: Goals, norm: Norm) -> tuple[Tensor, Tensor]:
    """Each image's least margin, and how far off its loss would be if the network were linear."""
    with torch.enable_grad():
        points = images.clone().requires_grad_()
        margins = goals.margins(network(points)[:, None, None])[:, :, 0].amin(dim=1)
        slopes = torch.autograd.grad(margins.sum(), points)[0] if margins.requires_grad else torch.zeros_like(images)
    return margins.detach(), margins.detach().clamp_min(0) / slopes.norm(1 if norm == "linf" else 2, dim=1).clamp_min(
        1e-12
    )


@torch.no_grad()
def certified_radii(
    network: Network,
    images: Tensor,
    goals: Goals,
    norm: Norm,
    most: Tensor | None = None,
    precision: float = _PRECISION,
) -> Tensor:
    """`images` are (B, n). `most` is a distance at which each is known to fail."""

    def attempt(which: Tensor, radii: Tensor) -> Tensor:
        crown = nested.crown(which, Regions.around(images[which], radii, norm), radii)
        some = goals[which]
        # Slopes are optimised for the closest rivals alone. Where that can help, the rest are long proved.
        least = bound_goals(crown, some).least
        hardest = least.topk(min(least.shape[1], 4), dim=1, largest=False).indices
        better = bound_goals(crown, some[torch.arange(len(which))[:, None], hardest], _SLOPE_STEPS).least
        return least.scatter(1, hardest, better).amin(dim=1)

    margins, guesses = slope_distances(network, images, goals, norm)
    nested = NestedBounds(network)
    whole = torch.full_like(margins, 1.0 if norm == "linf" else images.shape[1] ** 0.5)
    most = whole if most is None else torch.minimum(most, whole)
    return largest_proved(attempt, margins, _FIRST_SHARE * torch.minimum(guesses, most), most, precision)
