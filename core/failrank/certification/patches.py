"""CROWN's bounds of a convolutional network's hidden neurons, carried back only over their receptive fields.

As in CNN-Cert (Boopathy et al., 2019), a neuron's row is a patch and not a whole map. Here neighbouring neurons share
one patch, which is a list of places and so can pass any node. Pooling, scaling and decided ReLUs only rewrite the list.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from failrank.certification.linear_maps import Convolution, Diagonal, LinearMap, Places, Sparse
from failrank.certification.network import Activation, Network
from failrank.certification.regions import Regions
from failrank.certification.relaxations import Bands

# More neurons share the cost of a patch's bookkeeping, and fewer have a smaller patch.
_MOST_NEURONS = 200


class _Terms(NamedTuple):
    """The coefficients of a node's value `places[i]` get `weights[i]` times the stored vector `vectors[i]`."""

    places: Places
    vectors: Places
    weights: NDArray[np.float32]

    def only(self, which: Places) -> "_Terms":
        return _Terms(self.places[which], self.vectors[which], self.weights[which])


def neighbourhoods(positions: Tensor, neurons: Tensor) -> Iterator[Tensor]:
    """Groups of these neurons, by halving the rectangle around them until few enough are in it."""
    own = positions[:, neurons]
    extents = own.amax(dim=1) - own.amin(dim=1)
    axis = int(extents.argmax())
    if len(neurons) > _MOST_NEURONS and extents[axis] > 1e-4:
        first = own[axis] < own[axis].min() + extents[axis] / 2
        yield from neighbourhoods(positions, neurons[first])
        yield from neighbourhoods(positions, neurons[~first])
    else:
        yield from neurons.tensor_split(-(-len(neurons) // _MOST_NEURONS))


class Patches:
    """The backward pass in one region. `bands` and `roundings` are that region's, by node."""

    def __init__(
        self, network: Network, region: Regions, bands: Mapping[int, Bands], roundings: Mapping[int, Tensor]
    ) -> None:
        self._network = network
        self._region = region
        self._bands = bands
        self._roundings = roundings
        self._store = torch.empty(0)
        self._work = 0  # Multiplications for each neuron.

    def cost(self, target: int) -> int:
        """About how many multiplications one of its neurons takes, going by those in the middle of the image."""
        distances = (self._network.positions[target] - 0.5).abs().sum(dim=0)
        neurons = distances.argsort(stable=True)[:8]
        self.bound(target, neurons, torch.ones(len(neurons)))
        return min(max(self._work, 1), self._network.costs[target])

    def bound(self, target: int, neurons: Tensor, signs: Tensor) -> tuple[Tensor, Tensor]:
        """The least and greatest of `signs` times the neurons.

        The least is CROWN's. The greatest is a little looser than CROWN's, as it comes free from the same lines.
        """
        self._count = len(neurons)
        self._stored = 0
        self._work = 0
        self._ends = torch.zeros(2, len(neurons))
        self._charges: list[tuple[Places, NDArray[np.float32], NDArray[np.float32]]] = []
        pending: dict[int, list[_Terms]] = defaultdict(list)
        pending[target].append(self._keep(neurons.numpy(), signs.diag()))
        for index in range(target, -1, -1):
            parts = [part for part in pending.pop(index, ()) if len(part.places)]
            if not parts:
                continue
            terms = parts[0] if len(parts) == 1 else _merged(parts)
            node = self._network.nodes[index]
            if index == 0:
                self._end_at_input(terms)
            elif isinstance(node, Activation):
                pending[node.source].append(self._through_activation(terms, self._bands[index]))
            else:
                self._charge(terms, node.bias, self._roundings[index])
                for source, linear in node.terms:
                    pending[source].append(self._through_map(terms, linear, self._network.widths[index]))
        return self._settle()

    def _through_map(self, terms: _Terms, linear: LinearMap, width: int) -> _Terms:
        if isinstance(linear, Diagonal):
            return terms._replace(weights=terms.weights * linear.weights.numpy()[terms.places])
        if isinstance(linear, Convolution):
            window = linear.window_around(terms.places)
            maps = self._summed(terms._replace(places=window.places), window.size)
            self._work += window.cost
            return self._keep(*linear.transposed_in(window, maps))
        if isinstance(linear, Sparse):
            if len(terms.places) > 2 * width:
                terms = self._keep(*self._compact(terms))
            which, sources, weights = linear.rows_at(terms.places)
            return _Terms(sources, terms.vectors[which], terms.weights[which] * weights)
        self._work += linear.cost
        rows = linear.transposed(self._summed(terms, width).T).T
        return self._keep(np.arange(len(rows)), rows)

    def _through_activation(self, terms: _Terms, bands: Bands) -> _Terms:
        slopes = bands.slopes[0].numpy()[terms.places]
        bent = bands.bent.numpy()[terms.places]
        straight = terms._replace(weights=terms.weights * slopes).only(np.flatnonzero(~bent & (slopes != 0)))
        if not bent.any():
            return straight
        places, rows = self._compact(terms.only(np.flatnonzero(bent)))
        chosen = torch.from_numpy(places)
        rising = rows.clamp_min(0)
        falling = rows.clamp_max_(0)
        heights = bands.heights[:, :, chosen]
        self._ends += heights[0] @ rising + heights[1].flip(0) @ falling
        lines = bands.slopes[:, chosen, None]
        return _joined([straight, self._keep(places, rising.mul_(lines[0]).addcmul_(falling, lines[1]))])

    def _end_at_input(self, terms: _Terms) -> None:
        places, rows = self._compact(terms)
        self._ends += torch.cat(self._region.over(torch.from_numpy(places)).extremes(rows.T[None]))

    def _charge(self, terms: _Terms, bias: Tensor, rounding: Tensor) -> None:
        """A node's bias and its allowance for rounding are noted by vector, to be multiplied out once."""
        shifts = terms.weights * bias.numpy()[terms.places]
        self._charges.append((terms.vectors, shifts, np.abs(terms.weights) * rounding.numpy()[terms.places]))

    def _settle(self) -> tuple[Tensor, Tensor]:
        vectors, *charges = (np.concatenate(each) for each in zip(*self._charges, strict=True))
        shifts, allowances = (torch.from_numpy(np.bincount(vectors, each, self._stored)).float() for each in charges)
        middle = shifts @ self._vectors
        allowance = allowances @ self._vectors.abs_()
        return self._ends[0] + middle - allowance, self._ends[1] + middle + allowance

    @property
    def _vectors(self) -> Tensor:
        """Each holds one coefficient for every neuron that is being bounded."""
        return self._store[: self._stored * self._count].view(self._stored, self._count)

    def _keep(self, places: Places, rows: Tensor) -> _Terms:
        """Stores a vector for each place."""
        start = self._stored
        self._stored += len(places)
        if self._stored * self._count > len(self._store):
            self._store.resize_(2 * self._stored * self._count)
        self._vectors[start:].view(rows.shape).copy_(rows)
        return _Terms(places, np.arange(start, self._stored), np.ones(len(places), dtype=np.float32))

    def _compact(self, terms: _Terms) -> tuple[Places, Tensor]:
        places, ranks = np.unique(terms.places, return_inverse=True)
        return places, self._summed(terms._replace(places=ranks), len(places))

    def _summed(self, terms: _Terms, width: int) -> Tensor:
        """The coefficients themselves, (width, neurons)."""
        order = terms.places.argsort()
        counts = np.bincount(terms.places, minlength=width)
        return functional.embedding_bag(
            torch.from_numpy(terms.vectors[order]),
            self._vectors,
            torch.from_numpy(counts.cumsum() - counts),
            mode="sum",
            per_sample_weights=torch.from_numpy(terms.weights[order]),
        )


def _joined(parts: list[_Terms]) -> _Terms:
    return _Terms(*(np.concatenate(each) for each in zip(*parts, strict=True)))


def _merged(parts: list[_Terms]) -> _Terms:
    """Like terms are added up. Those of a pooling window's losers cancel, and are dropped."""
    terms = _joined(parts)
    keys = terms.vectors << 32 | terms.places
    order = keys.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    weights = np.add.reduceat(terms.weights[order], starts)
    kept = np.flatnonzero(weights)
    return terms.only(order[starts[kept]])._replace(weights=weights[kept])
