"""Interval bounds (Gowal et al., 2018) and CROWN's linear bounds (Zhang et al., 2018), for a batch of regions."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor

from failrank.certification.network import Activation, Affine, Network
from failrank.certification.patches import Patches, neighbourhoods
from failrank.certification.regions import CANCELLING, Regions, dot, half_width
from failrank.certification.relaxations import Relaxation, relaxation

Range = tuple[Tensor, Tensor]
# Given an activation's node and rows over its output, returns rows over its input and constants.
Through = Callable[[int, Tensor], tuple[Tensor, Tensor]]

# Multiplications that one layer of one region may take. The neurons beyond them keep their intervals.
_LAYER_BUDGET = 2e10
_CHUNK_VALUES = 600_000
# Multiplications of one region's layer from which patches are quicker than whole maps.
_PATCHES_FROM = 3e7


def interval_of(network: Network, index: int, ranges: list[Range]) -> Range:
    """A node's interval, from those of the nodes before it."""
    node = network.nodes[index]
    if isinstance(node, Activation):
        return node(ranges[node.source][0]), node(ranges[node.source][1])
    if node.greater_of:
        one, other = (ranges[source] for source in node.greater_of)
        return torch.maximum(one[0], other[0]), torch.maximum(one[1], other[1])
    middle = node.bias.expand(len(ranges[0][0]), -1)
    radius = CANCELLING * middle.abs()
    for source, linear in node.terms:
        lower, upper = ranges[source]
        middle = middle + linear(lower / 2 + upper / 2)
        radius = radius + linear.spread(half_width(lower, upper))
    return middle - radius, middle + radius


def intervals(network: Network, regions: Regions) -> list[Range]:
    ranges = [(regions.lower, regions.upper)]
    for index in range(1, len(network.nodes)):
        ranges.append(interval_of(network, index, ranges))
    return ranges


@torch.no_grad()
def rounding_of(node: Affine, ranges: Sequence[Range]) -> Tensor:
    """How far rounded weights could move a node's values, (B, n). Its terms set this, since their sum may cancel."""
    sizes = node.bias.abs()[None]
    for source, linear in node.terms:
        sizes = sizes + linear.spread(torch.maximum(-ranges[source][0], ranges[source][1]))
    return CANCELLING * sizes


def roundings_of(network: Network, ranges: Sequence[Range]) -> dict[int, Tensor]:
    return {index: rounding_of(node, ranges) for index, node in enumerate(network.nodes) if isinstance(node, Affine)}


def backward(
    network: Network, target: int, rows: Tensor, through: Through, roundings: Mapping[int, Tensor]
) -> tuple[Tensor, Tensor]:
    """A linear function of the input that is nowhere above `rows` @ the target node: its rows, and constants."""
    pending = {target: rows}
    constants = rows.new_zeros(rows.shape[:2])
    for index in range(target, 0, -1):
        if (here := pending.pop(index, None)) is None:
            continue
        node = network.nodes[index]
        if isinstance(node, Activation):
            earlier, added = through(index, here)
            parts = [(node.source, earlier)]
            constants = constants + added
        else:
            parts = [(source, linear.transposed(here)) for source, linear in node.terms]
            constants = constants + here @ node.bias - dot(here.detach().abs(), roundings[index])
        for source, part in parts:
            pending[source] = pending[source] + part if source in pending else part
    return pending[0] if 0 in pending else rows.new_zeros(*rows.shape[:2], network.widths[0]), constants


class Crown:
    """The range of every node. Where intervals leave an activation undecided, CROWN narrows its input's.

    `choices` are the relaxations' free slopes, by the node being bounded and the activation, for the neurons in
    `narrowed`. `known` are ranges that hold already, such as a larger region's. With `centred`, the first slopes follow
    the regions' centres.
    """

    def __init__(
        self,
        network: Network,
        regions: Regions,
        known: Sequence[Range] | None = None,
        check: Callable[[], None] = lambda: None,
        choices: Mapping[tuple[int, int], Tensor] | None = None,
        narrowed: Mapping[int, Tensor] | None = None,
        centred: bool = False,
    ) -> None:
        self.network = network
        self.regions = regions
        self.choices = choices or {}
        self.check = check
        self.ranges: list[Range] = [(regions.lower, regions.upper)]
        self.lines: dict[int, Relaxation] = {}
        self.roundings: dict[int, Tensor] = {}
        self.narrowed: dict[int, Tensor] = {}  # By node, the neurons: (B, count).
        kinds = {node.source: node.kind for node in network.activations.values()}
        for index, node in enumerate(network.nodes[1:], start=1):
            if isinstance(node, Activation):
                centres = self._centres[node.source] if centred else None
                self.lines[index] = relaxation(node.kind, *self.ranges[node.source], centres)
            else:
                self.roundings[index] = rounding_of(node, self.ranges)
            found = interval_of(network, index, self.ranges)
            if known:
                found = tighter(found, known[index])
            if regions.radii is not None and index in network.gains:
                reach = regions.radii[:, None] * network.gains[index]
                found = tighter(found, (self._centres[index] - reach, self._centres[index] + reach))
            if index in kinds and network.mixings[index] > 1:
                neurons = self._undecided(index, kinds[index], *found) if narrowed is None else narrowed.get(index)
                if neurons is not None:
                    self.narrowed[index] = neurons
                    if choices is None and self._suits_patches(index, neurons):
                        found = self._narrow_by_patches(index, kinds[index], *found)
                    else:
                        found = self._narrow(index, neurons, *found)
            self.ranges.append(found)

    def linear_bound(self, target: int, rows: Tensor, part: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """`part` says which of the target's choices these rows have."""

        def through(index: int, here: Tensor) -> tuple[Tensor, Tensor]:
            choice = self.choices.get((target, index))
            return self.lines[index].backward(here, None if choice is None else choice[:, part])

        self.check()
        return backward(self.network, target, rows, through, self.roundings)

    def least(self, target: int, rows: Tensor, part: slice = slice(None)) -> Tensor:
        """Lower bounds (B, S) of `rows` @ the target."""
        over_input, constants = self.linear_bound(target, rows, part)
        return self.regions.least(over_input) + constants

    def least_by_intervals(self, rows: Tensor) -> Tensor:
        lower, upper = self.ranges[-1]
        return dot(rows.clamp_min(0), lower) + dot(rows.clamp_max(0), upper)

    def _undecided(self, index: int, kind: str, lower: Tensor, upper: Tensor) -> Tensor | None:
        """The most doubtful first."""
        neurons = _most_doubtful(_doubt(kind, lower, upper), self.network.costs[index])
        return neurons if neurons.numel() else None

    def _narrow(self, index: int, neurons: Tensor, lower: Tensor, upper: Tensor) -> Range:
        count = neurons.shape[1]
        widest = max(self.network.widths[: index + 1])
        both = neurons.repeat(1, 2)[:, :, None]
        signs = torch.tensor([1.0, -1.0]).repeat_interleave(count)
        step = max(_CHUNK_VALUES // (len(lower) * widest), 1)
        parts = []
        for part in (slice(start, start + step) for start in range(0, 2 * count, step)):
            rows = torch.zeros(*both[:, part].shape[:2], lower.shape[1]).scatter_(2, both[:, part], 1.0)
            parts.append(self.least(index, rows * signs[part, None], part))
        least = torch.cat(parts, dim=1)
        found = lower.scatter(1, neurons, least[:, :count]), upper.scatter(1, neurons, -least[:, count:])
        return tighter(found, (lower, upper))

    def _suits_patches(self, index: int, neurons: Tensor) -> bool:
        return index in self.network.positions and neurons.shape[1] * self.network.costs[index] >= _PATCHES_FROM

    def _narrow_by_patches(self, index: int, kind: str, lower: Tensor, upper: Tensor) -> Range:
        """First the end that could decide a neuron, which gives the other end loosely. Then that one, if it did not."""
        lower = lower.clone()
        upper = upper.clone()
        sides = torch.where(self._centres[index] > 0, 1.0, -1.0)
        for region, (low, high) in enumerate(zip(lower, upper, strict=True)):
            bands = {node: lines.bands(region) for node, lines in self.lines.items()}
            roundings = {node: each.expand(len(lower), -1)[region] for node, each in self.roundings.items()}
            patches = Patches(self.network, self.regions[region : region + 1], bands, roundings)
            doubt = _doubt(kind, low, high)
            is_ample = (doubt > 0).sum() <= self.narrowed[index].shape[1]  # Even for whole maps.
            (undecided,) = _most_doubtful(doubt[None], 1 if is_ample else patches.cost(index))
            for signs in (sides[region], -sides[region]):
                undecided = undecided[_doubt(kind, low, high)[undecided] > 0]
                for neurons in neighbourhoods(self.network.positions[index], undecided) if len(undecided) else ():
                    self.check()
                    least, greatest = patches.bound(index, neurons, signs[neurons])
                    is_up = signs[neurons] > 0
                    found = torch.where(is_up, least, -greatest), torch.where(is_up, greatest, -least)
                    low[neurons], high[neurons] = tighter(found, (low[neurons], high[neurons]))
        return lower, upper

    @cached_property
    def _centres(self) -> list[Tensor]:
        return self.network.values(self.regions.centres)


def _doubt(kind: str, lower: Tensor, upper: Tensor) -> Tensor:
    """Above zero where an activation is not linear on its range."""
    return upper - lower if kind == "tanh" else torch.minimum(-lower, upper)


def _most_doubtful(doubt: Tensor, cost: int) -> Tensor:
    """As many undecided neurons as the budget allows, at this cost for each bound."""
    count = min(int((doubt > 0).sum(dim=1).max()), int(_LAYER_BUDGET / 2 / cost))
    return doubt.topk(count, dim=1).indices


def tighter(one: Range, other: Range) -> Range:
    """Rounding can leave the ends crossed, and they are then swapped."""
    lower = torch.maximum(one[0], other[0])
    upper = torch.minimum(one[1], other[1])
    return torch.minimum(lower, upper), torch.maximum(lower, upper)
