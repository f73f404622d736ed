"""Attacks on a `Network`. What they find is a candidate, until the real model confirms it."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from failrank.certification.network import Network
from failrank.certification.regions import Goals, Norm, Regions

_NEAREST_STEPS = 60
_RIVALS = 5


def descend(
    network: Network,
    region: Regions,
    goals: Goals,
    first: Tensor,
    starts: int,
    steps: int,
    random: torch.Generator,
    check: Callable[[], None],
) -> Tensor:
    """PGD on each goal of one region, from `first`, (1, K, n), and random points. Returns the best, (K, n)."""
    count = goals.rows.shape[1]
    widths = region.upper - region.lower
    points = region.lower + widths * torch.rand(1, count * starts, widths.shape[1], generator=random)
    points[:, ::starts] = first
    points, momentum = region.nearest(points), torch.zeros_like(points)
    best = torch.full((count * starts,), torch.inf)
    where = points[0]
    for step in range(steps + 1):
        with torch.enable_grad():
            margins = goals.margins(network(points.requires_grad_()).view(1, count, starts, -1)).flatten()
            gradient = gradient_of(margins, points)
        better = margins.detach() < best
        points = points.detach()
        best = torch.where(better, margins.detach(), best)
        where = torch.where(better[:, None], points[0], where)
        if best.min() < 0 and step % 10 == 0:
            break
        check()
        momentum = 0.5 * momentum + functional.normalize(gradient, dim=2)
        move = (
            widths * momentum.sign()
            if region.radii is None
            else 2 * region.radii * functional.normalize(momentum, dim=2)
        )
        points = region.nearest(points - 0.25 * 0.02 ** (step / steps) * move)
    return where.view(count, starts, -1)[torch.arange(count), best.view(count, starts).argmin(dim=1)]


def nearest_failures(
    network: Callable[[Tensor], Tensor], images: Tensor, goals: Goals, norm: Norm
) -> tuple[Tensor, Tensor]:
    """For each image the nearest point found that misses a goal, and its distance, which may be infinite.

    As in Pintor et al.'s FMN, one run of PGD shrinks its ball while it succeeds and widens it while it fails.
    """
    goals = goals[:, :_RIVALS]
    count = goals.rows.shape[1]
    (order, dual) = (torch.inf, 1) if norm == "linf" else (2.0, 2)
    centres = images.repeat_interleave(count, dim=0)
    points = centres.clone()
    where = centres.clone()
    radii = torch.zeros(len(centres))
    best = torch.full((len(centres),), torch.inf)
    for step in range(_NEAREST_STEPS):
        with torch.enable_grad():
            margins = goals.margins(network(points.requires_grad_()).view(len(images), count, 1, -1)).flatten()
            gradient = gradient_of(margins, points)
        points = points.detach()
        margins = margins.detach()
        pace = 0.5 * 0.02 ** (step / _NEAREST_STEPS)
        distances = (points - centres).norm(order, dim=1)
        failed = margins < 0
        where = torch.where((failed & (distances < best))[:, None], points, where)
        best = torch.where(failed, torch.minimum(best, distances), best)
        gradient = gradient * ~(((points <= 0) & (gradient > 0)) | ((points >= 1) & (gradient < 0)))
        # Until the first success, by as much as the margin's slope says is lacking.
        lacking = (margins / gradient.norm(dual, dim=1).clamp_min(1e-12)).clamp(
            1e-7, 0.1 * images.shape[1] ** (1 / order)
        )
        wider = torch.where(best.isinf(), torch.maximum(distances, radii) + 1.05 * lacking, radii * (1 + pace / 3))
        radii = torch.minimum(torch.where(failed, distances * (1 - pace / 3), wider), best)
        move = gradient.sign() if norm == "linf" else functional.normalize(gradient, dim=1)
        points = Regions.around(centres, radii, norm).nearest((points - 2 * pace * radii[:, None] * move)[:, None])[
            :, 0
        ]
    least, places = best.view(len(images), count).min(dim=1)
    return least, where.view(len(images), count, -1)[torch.arange(len(images)), places]


def gradient_of(margins: Tensor, points: Tensor) -> Tensor:
    if not margins.requires_grad:  # The output does not depend on the input.
        return torch.zeros_like(points)
    return torch.autograd.grad(margins.sum(), points)[0].nan_to_num()
