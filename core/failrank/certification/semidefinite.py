"""Bounds that treat the first layer's ReLUs together, by a semidefinite relaxation.

A chord above each ReLU is tight only if all of them can be at their extremes at once, and with many inputs they cannot.
Since relu(z) = (z + |z|) / 2, what a bound loses there is the maximum of a sum of absolute values over a box. That is
relaxed as a maximum cut is: signs become unit vectors. A search among short vectors suggests multipliers, and the
bound is the dual's value at them, which is sound whatever the search has found.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from failrank.certification.bounds import Crown, backward, tighter
from failrank.certification.optimising import Ascent
from failrank.certification.regions import half_width

_MAX_NEURONS = 512
_MAX_WEIGHTS = 500_000
_CHUNK_VALUES = 3_000_000
_NEURON_STEPS = 20
_RATE = 0.25
_LAST_RATE = 0.02
# Keeps a multiplier from zero, by which the dual divides.
_SMOOTHING = 0.1
_TINY = 1e-30


class FirstLayer:
    """The first activation's undecided ReLUs, as functions of an input that is scaled to [-1, 1]."""

    def __init__(self, crown: Crown, index: int, neurons: Tensor) -> None:
        self._index = index
        self._neurons = neurons
        self._random = torch.Generator().manual_seed(0)
        region = crown.regions
        self._centre = region.lower[0] / 2 + region.upper[0] / 2
        self._reach = half_width(region.lower, region.upper)[0]
        source = crown.network.activations[index].source
        rows = functional.one_hot(neurons, crown.network.widths[source]).float()
        over_input, constants = crown.linear_bound(source, torch.cat([rows, -rows])[None])
        weights = over_input[0, : len(neurons)]
        below, above = constants.view(2, -1)
        self._weights = weights * self._reach
        self._middles = weights @ self._centre + (below - above) / 2
        self._play = (below + above).abs() / 2  # what rounding could add to each

    @classmethod
    def of(cls, crown: Crown) -> "FirstLayer | None":
        """For one box. None if there is nothing to gain, or the matrices would be too large."""
        index, node = next(iter(crown.network.activations.items()), (0, None))
        if node is None or node.kind != "relu" or crown.regions.radii is not None:
            return None
        lower, upper = crown.ranges[node.source]
        (neurons,) = torch.where((lower[0] < 0) & (upper[0] > 0))
        most = min(_MAX_NEURONS, _MAX_WEIGHTS // crown.network.widths[0])
        return cls(crown, index, neurons) if 1 < len(neurons) <= most else None

    def narrowed(self, crown: Crown, stop: Callable[[], bool]) -> Crown:
        """With narrower ranges for the later layers' undecided neurons, one layer after another."""
        network = crown.network
        for node in sorted({node.source for node in network.activations.values() if node.source > self._index}):
            if stop():
                break
            if node not in crown.narrowed:
                continue
            neurons = crown.narrowed[node][0]
            lower, upper = crown.ranges[node]
            neurons = neurons[(lower[0, neurons] < 0) & (upper[0, neurons] > 0)]
            rows = functional.one_hot(neurons, network.widths[node]).float()
            both = torch.stack([rows, -rows], dim=1).flatten(0, 1)
            least = self.least(crown, node, both, _NEURON_STEPS, stop)[None]
            found = lower.index_copy(1, neurons, least[:, ::2]), upper.index_copy(1, neurons, -least[:, 1::2])
            known = list(crown.ranges)
            known[node] = tighter(found, (lower, upper))
            crown = Crown(network, crown.regions, known, crown.check)
        return crown

    def least(self, crown: Crown, target: int, rows: Tensor, steps: int, stop: Callable[[], bool]) -> Tensor:
        """Lower bounds (S,) of `rows` @ the target. Those not reached before `stop` are minus infinity."""
        least = torch.full((len(rows),), -torch.inf)
        widest = max(self._weights.numel(), 8 * max(crown.network.widths))
        size = max(_CHUNK_VALUES // widest, 1)
        for start in range(0, len(rows), size):
            if stop():
                break
            least[start : start + size] = self._optimise(crown, target, rows[start : start + size], steps)
        return least

    @torch.no_grad()
    def _optimise(self, crown: Crown, target: int, rows: Tensor, steps: int) -> Tensor:
        """Takes turns: the vectors seek the worst case, and the slopes and shares answer it."""
        count = len(self._neurons)
        choices = {
            index: 0.25 + lines.first_choice.repeat(1, len(rows), 1) / 2
            for index, lines in crown.lines.items()
            if index <= target
        }
        shares = torch.full((len(rows), count), 0.8)
        free = [*choices.values(), shares]
        ascent = Ascent(free, [_RATE] * len(free), (_LAST_RATE / _RATE) ** (1 / steps))
        # By row, coordinate and neuron. The first coordinate stands for the constant 1.
        signs = _unit(torch.randn(len(rows), 2 + math.isqrt(count) // 2, count, generator=self._random))[0]
        squares = _SMOOTHING**2 * self._weights.square()
        for step in range(steps + 1):
            crown.check()
            with torch.enable_grad():
                slopes, constants, sizes = self._relaxed(crown, target, rows, choices, shares)
            pulls = (signs * sizes[:, None]) @ self._weights
            pulls[:, 0] -= slopes
            inputs, on_inputs = _unit(pulls, sizes.square() @ squares)
            values = inputs @ self._weights.T
            values[:, 0] += self._middles
            signs, lengths = _unit(values)
            if step < steps:
                with torch.enable_grad():
                    ascent.step((slopes * inputs[:, 0]).sum() + constants.sum() - (sizes * lengths).sum())
                for each in free:
                    each.data.clamp_max_(1)
        greatest = greatest_sum(-slopes, sizes, self._weights, self._middles, on_inputs, sizes * lengths)
        least = (constants - greatest).float()
        return torch.where(least.isfinite(), least, -torch.inf)

    def _relaxed(
        self, crown: Crown, target: int, rows: Tensor, choices: dict[int, Tensor], shares: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`slopes` @ x + `constants` - `sizes` @ |z| is nowhere above `rows` @ the target.

        Where a ReLU needs a bound from above, its share is kept exact, and the rest goes by the chord.
        """
        sizes = torch.zeros_like(shares)

        def through(index: int, here: Tensor) -> tuple[Tensor, Tensor]:
            nonlocal sizes
            if index != self._index:
                return crown.lines[index].backward(here, choices[index])
            sizes = -here[0][:, self._neurons].clamp_max(0) * shares / 2
            halves = torch.zeros_like(here).index_copy(2, self._neurons, sizes[None])
            earlier, constants = crown.lines[index].backward(here + 2 * halves, choices[index])
            return earlier - halves, constants - sizes @ self._play

        over_input, constants = backward(crown.network, target, rows[None], through, crown.roundings)
        return over_input[0] * self._reach, constants[0] + over_input[0] @ self._centre, sizes


def _unit(vectors: Tensor, added: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
    """Normalised along the middle axis, and their lengths, with this added to the squares."""
    lengths = (vectors.square().sum(dim=1) + added).clamp_min(_TINY).sqrt()
    return vectors / lengths[:, None], lengths


def greatest_sum(
    slopes: Tensor, sizes: Tensor, weights: Tensor, middles: Tensor, on_inputs: Tensor, on_signs: Tensor
) -> Tensor:
    """Upper bounds (S,) of `slopes` @ x + `sizes` @ |`weights` @ x + `middles`| for x in [-1, 1], in double precision.

    No size is negative. `on_inputs` and `on_signs` are multipliers, and any values give a true bound. Write |z| as s·z,
    so that x has coefficients y that are linear in the signs s. Then y·x ≤ y²/2d + d/2 for each input's multiplier d
    leaves a quadratic in s, whose maximum is bounded on the ellipsoid through the corners that `on_signs` gives.
    """
    usable = sizes.isfinite().all(dim=1) & weights.isfinite().all()
    sizes = sizes.nan_to_num(0, 0, 0).double()
    sizes, used = sizes.topk(max(int((sizes > 0).sum(dim=1).max()), 1), dim=1)
    on_inputs = on_inputs.nan_to_num().clamp_min(_TINY).double()
    on_signs = on_signs.gather(1, used).nan_to_num().clamp_min(_TINY).double() / 2
    input_scales = (2 * on_inputs).rsqrt()
    sign_scales = sizes * on_signs.rsqrt()
    scaled = weights.nan_to_num().double()[used].mul_(input_scales[:, None])
    fixed = slopes * input_scales
    quadratic = (scaled @ scaled.mT) * sign_scales[:, None] * sign_scales[:, :, None]
    linear = ((scaled @ fixed[:, :, None])[:, :, 0] + middles[used].double() / 2) * sign_scales
    eigenvalues, axes = torch.linalg.eigh(quadratic)
    # The ellipsoid's own multiplier may be anything above the largest eigenvalue.
    largest = eigenvalues[:, -1:]
    tried = largest + largest.clamp_min(1) * torch.logspace(-4, 0, 25, dtype=torch.float64)
    peaks = ((linear[:, None] @ axes).square() / (tried[:, :, None] - eigenvalues[:, None])).sum(dim=2)
    over_signs = (tried * on_signs.sum(dim=1, keepdim=True) + peaks).amin(dim=1)
    return torch.where(usable, on_inputs.sum(dim=1) / 2 + fixed.square().sum(dim=1) + over_signs, torch.inf)
