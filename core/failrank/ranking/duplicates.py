"""Near-duplicates: items that the context can hardly tell apart, and that the model calls the same."""

import math

import numpy as np

from failrank.records import Floats, Ints, Mask

# Cosine distances. Between the two, the limit is a share of the distance at which chance puts the nearest item.
_TIGHTEST, _LOOSEST = 1e-5, 0.1
_SHARE_OF_CHANCE = 0.2
_SAMPLE = 600
# The second pair looks past the groups where the pool consists of large ones.
_RANKS = ((6, 18), (20, 60))
# In fewer dimensions, unrelated items coincide too often.
_FEWEST_DIMENSIONS = 8
_CHUNK_VALUES = 4_000_000


class NearDuplicates:
    """The relation is between pairs and does not chain, so a slow pan in a video never becomes one group."""

    def __init__(self, context: Floats, similarities: Floats, probs: Floats) -> None:
        possible = context.shape[1] >= _FEWEST_DIMENSIONS and len(context) > 1
        self.least_similarity = 1 - _distance_limit(context, probs) if possible else np.inf
        # The items that may have any. The rest of the pool costs nothing.
        self.rows: Ints = np.flatnonzero((similarities[:, :1] >= self.least_similarity).any(axis=1))
        self._context, self._predicted = context[self.rows], probs[self.rows].argmax(axis=1)
        self._place = np.full(len(context), -1)
        self._place[self.rows] = np.arange(len(self.rows))

    def of(self, row: int) -> Ints:
        """The item's near-duplicates, in row order."""
        if self._place[row] < 0:
            return self.rows[:0]
        group = self.rows[self._alike(self._place[[row]])[0]]
        return np.asarray(group[group != row])

    def counts(self, marked: Mask) -> Ints:
        """For every item, how many of the marked ones are itself or its near-duplicates."""
        counts = marked.astype(np.int64)
        places = np.flatnonzero(marked[self.rows])
        counts[self.rows] = 0
        step = _CHUNK_VALUES // (len(self.rows) + 1) + 1
        for start in range(0, len(places), step):
            counts[self.rows] += self._alike(places[start : start + step]).sum(axis=0)
        return counts

    def repeats(self, scores: Floats, candidates: Mask, n: int) -> Mask:
        """The candidates that a better one stands for, as far as that matters to the best `n`."""
        repeats = np.zeros(len(scores), dtype=bool)
        rows = self.rows[candidates[self.rows]]
        for row in rows[np.argsort(-scores[rows], kind="stable")].tolist():
            if n == 0:
                break
            if not repeats[row]:
                repeats[self.of(row)] = True
                n -= 1
        return repeats

    def _alike(self, places: Ints) -> Mask:
        near = self._context[places] @ self._context.T >= self.least_similarity
        return np.asarray(near & (self._predicted[places, None] == self._predicted))


def _distance_limit(context: Floats, probs: Floats) -> float:
    """Distances shrink as a power of a neighbour's rank. Two ranks in a sample give that of the pool's nearest."""
    # Sampled by confidence and not by row, so the order of the pool does not matter.
    sample = context[np.argsort(probs.max(axis=1), kind="stable")[:: len(context) // _SAMPLE + 1]]
    at_rank = np.maximum(np.median(np.sort(1 - sample @ sample.T, axis=1), axis=0), _TIGHTEST)
    by_chance = [
        at_rank[near] * (len(sample) / len(context) / near) ** math.log(at_rank[far] / at_rank[near], far / near)
        for near, far in _RANKS
        if far < len(sample)
    ]
    return float(np.clip(_SHARE_OF_CHANCE * max(by_chance, default=0), _TIGHTEST, _LOOSEST))
