"""DeepCT's two-way coverage (Ma et al., SANER 2019): the four on/off combinations of each pair of a layer's neurons."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from failrank.records import Ints, Mask

# A wider layer's share is estimated from this many of its neurons, since pairs grow with the square.
MAX_WIDTH = 512


class TwoWayCoverage:
    """Takes images a batch at a time, in memory that does not grow with their number."""

    def __init__(self, widths: Sequence[int]) -> None:
        self._widths = np.array(widths)
        self._columns = _counted_neurons(tuple(widths))
        # For each layer: both on, both off, and the row's on with the column's off.
        self._seen = [np.zeros((3, len(columns), len(columns)), dtype=bool) for columns in self._columns]

    def add(self, active: Mask) -> None:
        """`active` is (N, neurons), with the layers side by side."""
        for columns, seen in zip(self._columns, self._seen, strict=True):
            on = active[:, columns].astype(np.float32)
            both = on.T @ on
            times = on.sum(axis=0)
            seen[0] |= both > 0
            seen[1] |= both + len(on) > times[:, None] + times
            seen[2] |= both < times[:, None]

    def share(self) -> float | None:
        """Of all layers' combinations. It is None if no layer has a pair."""
        pairs = self._widths * (self._widths - 1)
        if not pairs.any():
            return None
        return float(np.average([_layer_share(seen) for seen in self._seen], weights=pairs))


def _layer_share(seen: Mask) -> float:
    width = seen.shape[1]
    alike = sum(np.count_nonzero(each) - np.count_nonzero(each.diagonal()) for each in seen[:2]) / 2
    return float((alike + np.count_nonzero(seen[2])) / max(2 * width * (width - 1), 1))


@cache
def _counted_neurons(widths: tuple[int, ...]) -> list[Ints]:
    """The same ones in every run, so that runs can be compared."""
    random = np.random.default_rng(0)
    starts = np.cumsum([0, *widths])[:-1]
    return [start + np.sort(random.permutation(width)[:MAX_WIDTH]) for start, width in zip(starts, widths, strict=True)]
