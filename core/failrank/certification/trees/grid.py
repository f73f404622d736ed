"""Floating-point inputs by their rank, so that "the next input" is plus one and no comparison rounds."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from failrank.records import Floats
from failrank.results import InputRange

Ranks = NDArray[np.int64]


class Grid:
    """The finite numbers of one type, ranked from `-last` to `last`. Both zeros have rank 0."""

    def __init__(self, dtype: type[np.floating[Any]]) -> None:
        self.dtype = dtype
        self._bits = np.int32 if dtype is np.float32 else np.int64
        self.last = int(self.nearest(np.finfo(dtype).max))

    def values(self, ranks: ArrayLike) -> Floats:
        magnitudes = np.abs(ranks).astype(self._bits).view(self.dtype).astype(np.float64)
        return np.where(np.less(ranks, 0), -magnitudes, magnitudes)

    def nearest(self, values: ArrayLike) -> Ranks:
        """An infinity is one past the last rank."""
        with np.errstate(over="ignore"):
            magnitudes = np.abs(values).astype(self.dtype).view(self._bits).astype(np.int64)
        return np.where(np.less(values, 0), -magnitudes, magnitudes)

    def at_most(self, values: ArrayLike) -> Ranks:
        ranks = self.nearest(values)
        return np.asarray(ranks - np.greater(self.values(ranks), values))

    def at_least(self, values: ArrayLike) -> Ranks:
        return -self.at_most(np.negative(values))

    def for_json(self, lower: Ranks, upper: Ranks) -> InputRange:
        return {
            "lower": [None if rank <= -self.last else float(self.values(rank)) for rank in lower],
            "upper": [None if rank >= self.last else float(self.values(rank)) for rank in upper],
        }
