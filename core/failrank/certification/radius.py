"""Searching for the largest region around each image in which its prediction is proved to stand."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from failrank.certification.bounds import Crown, Range
from failrank.certification.network import Network
from failrank.certification.optimising import bound_goals
from failrank.certification.regions import Goals, Norm, Regions

# For some of the images and a size for each: the share of its room that the proof used. Under 1 is proved.
Attempt = Callable[[Tensor, Tensor], Tensor]

_TRIES = 12
_PRECISION = 0.001
_SLOPE_STEPS = 10
_BATCH_COST = 3e9
# Of the distance to a failure. High, so that the first try usually fails, and its ranges serve all the rest.
_FIRST_SHARE = {"linf": 0.85, "l2": 0.4}


class NestedBounds:
    """A larger region's ranges hold in a smaller one, and settle most neurons there at no cost."""

    def __init__(self, network: Network) -> None:
        self._network = network
        unknown = [(torch.full((width,), -torch.inf), torch.full((width,), torch.inf)) for width in network.widths]
        self._found: dict[int, dict[float, list[Range]]] = defaultdict(
            lambda: {torch.inf: unknown}
        )  # By image and size.

    def crown(self, which: Tensor, regions: Regions, sizes: Tensor, centred: bool = False) -> Crown:
        tries = [(self._found[image], size) for image, size in zip(which.tolist(), sizes.tolist(), strict=True)]
        outer = [found[min(each for each in found if each >= size)] for found, size in tries]
        known = [_joined(node) for node in zip(*outer, strict=True)]
        crown = Crown(self._network, regions, known, centred=centred)
        for place, (found, size) in enumerate(tries):
            found[size] = [(lower[place], upper[place]) for lower, upper in crown.ranges]
        return crown


def _joined(ranges: Sequence[Range]) -> Range:
    return torch.stack([lower for lower, _ in ranges]), torch.stack([upper for _, upper in ranges])


def batch_size(network: Network) -> int:
    neurons = sum(network.widths[index] for index in network.activations) + network.widths[-1]
    return int(min(max(_BATCH_COST / (neurons * network.costs[-1]), 1), 32))


def largest_proved(attempt: Attempt, first: Tensor, most: Tensor, precision: float = _PRECISION) -> Tensor:
    """The secant method on logarithms, since the share used is nearly a power of the size. A `first` of 0 is skipped.

    Only a size that was itself proved is returned, so the search needs no monotony to be sound.
    """
    proved = torch.zeros_like(first)
    failed = torch.full_like(first, torch.inf)
    sizes = torch.minimum(first, most)
    last_sizes = torch.full_like(first, torch.nan)
    last_used = torch.full_like(first, torch.nan)
    is_open = sizes > 0
    for _ in range(_TRIES):
        (left,) = torch.where(is_open)
        if len(left) == 0:
            break
        used = torch.ones_like(first)
        used[left] = attempt(left, sizes[left]).nan_to_num(torch.inf).clamp(1e-3, 1e30)
        proved = torch.where(used < 1, sizes, proved)
        failed = torch.where(used < 1, failed, sizes)
        powers = (used / last_used).log() / (sizes / last_sizes).log()
        # After one try the power is a guess: higher for a wide miss, and after a proof so low that the next try fails.
        guesses = torch.where(used < 1, 1, 1.3 + used.log() / 2)
        powers = torch.where(powers.isnan(), guesses, powers).clamp_min(1)
        limits = sizes * used.pow(-1 / powers).clamp(0.2, 2)
        is_near = torch.maximum(used.log().abs(), last_used.log().abs()) < 0.3  # So the secant can be believed.
        ends = torch.where(is_near & (used < 1), torch.minimum(limits, failed), failed)
        is_open &= proved < (1 - precision) * torch.minimum(ends, most)
        last_sizes = sizes
        last_used = used
        aims = torch.maximum((1 - precision / 2) * limits, (1 + precision) * proved)
        is_between = (proved < limits) & (aims < failed)
        sizes = torch.minimum(torch.where(is_between, aims, (proved + torch.minimum(failed, 2 * sizes)) / 2), most)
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
        used = share_used(which, radii, centred=True)
        # In a small network either kind of slope may be the better, and both are cheap. Their ranges are intersected.
        if batch_size(network) > 1 and (is_close := (used - 1).abs() < 0.1).any():
            used[is_close] = torch.fmin(used[is_close], share_used(which[is_close], radii[is_close], centred=False))
        return used

    def share_used(which: Tensor, radii: Tensor, centred: bool) -> Tensor:
        crown = nested.crown(which, Regions.around(images[which], radii, norm), radii, centred)
        some = goals[which]
        # Slopes are optimised for the closest rivals alone. Where that can help, the rest are long proved.
        least = bound_goals(crown, some).least
        hardest = least.topk(min(least.shape[1], 4), dim=1, largest=False).indices
        # Asked for the whole margin, the optimiser goes on past a proof, and so shows how much room is left.
        room = margins[which, None]
        closest = some[torch.arange(len(which))[:, None], hardest]
        better = bound_goals(crown, Goals(closest.rows, closest.offsets - room[..., None]), _SLOPE_STEPS).least + room
        return 1 - least.scatter(1, hardest, better).amin(dim=1) / margins[which]

    margins, guesses = slope_distances(network, images, goals, norm)
    nested = NestedBounds(network)
    whole = torch.full_like(margins, 1.0 if norm == "linf" else images.shape[1] ** 0.5)
    most = whole if most is None else torch.minimum(most, whole)
    return largest_proved(attempt, _FIRST_SHARE[norm] * torch.minimum(guesses, most), most, precision)
