"""Branch and bound by halving the box, which suits a network with few inputs."""

import torch

from failrank.certification.bounds import Crown
from failrank.certification.falsifying import gradient_of
from failrank.certification.network import Network
from failrank.certification.optimising import blended, bound_goals
from failrank.certification.regions import Regions
from failrank.certification.search import Problem

_BATCH_COST = 2e9
_MIN_IMAGES = 2
_MAX_IMAGES = 512
_STEPS = 3
_PROBES = 4
_NARROWEST = 1e-6


def split_inputs(problem: Problem) -> bool:
    """False if a box stays open that is too small to halve."""
    network = problem.network
    whole = problem.region
    neurons = sum(network.widths[index] for index in network.activations)
    batch = int(min(max(_BATCH_COST / (network.costs[-1] * (neurons + 1)), _MIN_IMAGES), _MAX_IMAGES))
    stack = torch.stack([whole.lower, whole.upper], dim=1)
    sides = whole.upper - whole.lower
    while len(stack):
        stack, boxes = stack[:-batch], stack[-batch:]
        regions = Regions.boxes(boxes[:, 0], boxes[:, 1])
        goals = problem.goals[torch.zeros(len(boxes), dtype=torch.long)]
        crown = Crown(network, regions, check=problem.check_time)
        bounds = bound_goals(crown, goals, _STEPS)
        least, hardest = bounds.least.min(dim=1)
        rows = blended(goals, bounds.blends)[0][torch.arange(len(boxes)), hardest][:, None]
        over_input = crown.linear_bound(network.output, rows)[0]
        is_open = least <= 0
        if not is_open.any():
            continue
        problem.try_points(torch.cat([regions.worst(over_input)[is_open, 0], regions.centres[is_open]]))
        boxes = boxes[is_open]
        slopes = _sensitivity(network, regions[is_open], rows[is_open])
        widths = boxes[:, 1] - boxes[:, 0]
        if (widths <= _NARROWEST * torch.maximum(sides, boxes.abs().amax(dim=1))).all(dim=1).any():
            return False
        # The added share halves every side in the end, also one that did not seem to matter.
        reach = widths * (slopes + 0.2 * slopes.amax(dim=1, keepdim=True) + 1e-12)
        places = torch.arange(len(boxes))
        axes = reach.argmax(dim=1)
        halves = torch.stack([boxes, boxes], dim=1)
        halves[places, 0, 1, axes] = halves[places, 1, 0, axes] = boxes[places, :, axes].mean(dim=1)
        stack = torch.cat([stack, halves.flatten(0, 1)])
    return True


def _sensitivity(network: Network, regions: Regions, rows: torch.Tensor) -> torch.Tensor:
    """The mean gradient's size at a few points. A loose bound's own slopes point to the wrong sides."""
    shares = torch.rand(_PROBES, network.widths[0], generator=torch.Generator().manual_seed(0))
    with torch.enable_grad():
        points = torch.lerp(regions.lower[:, None], regions.upper[:, None], shares).requires_grad_()
        return gradient_of(network(points) * rows, points).abs().mean(dim=1)
