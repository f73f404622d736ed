"""Near-duplicates are items that the context can hardly tell apart, and that the model calls the same."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from failrank.records import Floats, Ints, Mask, row_chunks

# Cosine distances. Between the two, the limit is a share of the distance at which chance puts the nearest item.
_TIGHTEST = 1e-5
_LOOSEST = 0.1
_SHARE_OF_CHANCE = 0.2
_SAMPLE = 600
# The second pair looks past the groups where the pool consists of large ones.
_RANKS = ((6, 18), (20, 60))
# In fewer dimensions, unrelated items coincide too often.
_MIN_DIMENSIONS = 8
# In a large pool, an item with more near-duplicates than listed neighbours meets at most twice this many others.
_REACH = 4096


class NearDuplicates:
    """The relation is between pairs and does not chain, so a slow pan in a video never becomes one group."""

    def __init__(
        self,
        context: Floats,
        neighbors: Ints,
        similarities: Floats,
        probs: Floats,
        predicted: Ints,
        is_large: bool,
        sees_images: bool = True,
    ) -> None:
        possible = sees_images and context.shape[1] >= _MIN_DIMENSIONS and len(context) > 1
        self.least_similarity = 1 - _distance_limit(context, probs) if possible else np.inf
        self._context = context
        self._neighbors = neighbors
        self._similarities = similarities
        self._predicted = predicted
        self._is_large = is_large
        # The items that may have any. The rest of the pool costs nothing.
        self._may_have: Mask = np.asarray((similarities[:, :1] >= self.least_similarity).any(axis=1))
        self.rows: Ints = np.flatnonzero(self._may_have)

    def of(self, row: int, thorough: bool = False) -> Ints:
        """Return the item's near-duplicates in row order. A large pool may miss some, unless `thorough`."""
        if not self._may_have[row]:
            return self.rows[:0]
        others = self._neighbors[row]
        similarities = self._similarities[row]
        if similarities[-1] >= self.least_similarity:  # There may be more than are listed.
            if self._is_large and not thorough:
                others = self._line.around(row)
                similarities = self._context[others] @ self._context[row]
            else:
                others = np.arange(len(self._context))
                similarities = self._context @ self._context[row]
        alike = others[similarities >= self.least_similarity]
        return np.sort(alike[(self._predicted[alike] == self._predicted[row]) & (alike != row)]).astype(np.int64)

    def of_each(self, rows: Ints) -> Ints:
        """Return the near-duplicates of all the rows. One that several of them have is repeated."""
        return np.concatenate([self.rows[:0], *map(self.of, rows[self._may_have[rows]].tolist())])

    def counts(self, marked: Mask) -> Ints:
        """Count, for every item, how many of the marked ones are itself or its near-duplicates."""
        return np.asarray(marked + np.bincount(self.of_each(np.flatnonzero(marked)), minlength=len(marked)))

    def with_all_of(self, marked: Mask) -> Mask:
        """Mark these items and every near-duplicate of theirs. None is missed."""
        reached = marked.copy()
        for row in np.flatnonzero(marked & self._may_have).tolist():
            reached[self.of(row, thorough=True)] = True
        return reached

    def distinct(self, rows: Ints, n: int) -> Ints:
        """Return the first `n` of `rows` that no earlier one stands for."""
        repeats = np.zeros(len(self._may_have), dtype=bool)
        chosen = ~self._may_have[rows]
        left = n
        for place in np.flatnonzero(~chosen).tolist():
            if left == 0:
                break
            if not repeats[rows[place]]:
                repeats[self.of(rows[place])] = True
                chosen[place] = True
                left -= 1
        return rows[chosen][:n]

    @cached_property
    def _line(self) -> "_Line":
        close = self._similarities >= self.least_similarity
        starts = np.concatenate([[0], np.cumsum(close.sum(axis=1))])
        links = sparse.csr_array((close[close], self._neighbors[close], starts), shape=(len(close), len(close)))
        links += self._links_between_copies(np.flatnonzero(close[:, -1]))
        return _Line(self.rows, self._predicted, (links + links.T).tocsr())

    def _links_between_copies(self, rows: Ints) -> sparse.csr_array:
        """Rounding can part many copies into sets that list only their own. Along any one axis, they lie together."""
        rows = rows[np.lexsort((self._context[rows, 0], self._predicted[rows]))]
        pairs = np.stack([rows[:-1], rows[1:]])
        alike = np.zeros(pairs.shape[1], dtype=bool)
        for part in row_chunks(len(alike), 2 * self._context.shape[1]):
            alike[part] = np.einsum("ij,ij->i", *self._context[pairs[:, part]]) >= self.least_similarity
        return sparse.csr_array((alike[alike], tuple(pairs[:, alike])), shape=(len(self._context),) * 2)


class _Line:
    """This orders the items so that near-duplicates lie close: by class or, in a large class, along their links."""

    def __init__(self, rows: Ints, predicted: Ints, links: sparse.csr_array) -> None:
        from scipy.sparse import csgraph  # Slow to import, and few pools need it.

        sizes = np.bincount(predicted[rows], minlength=predicted.max() + 1)
        linked = len(sizes) + csgraph.connected_components(links, directed=False)[1]
        self._stretch = np.where(sizes[predicted] <= _REACH, predicted, linked)
        order = csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)
        order = order[np.isin(order, rows)]
        self._order = order[np.argsort(self._stretch[order], kind="stable")]
        self._stretches = self._stretch[self._order]
        self._place = np.zeros(len(predicted), dtype=np.int64)
        self._place[self._order] = np.arange(len(order))

    def around(self, row: int) -> Ints:
        start, stop = np.searchsorted(self._stretches, self._stretch[row] + np.arange(2))
        return np.asarray(self._order[max(start, self._place[row] - _REACH) : min(stop, self._place[row] + _REACH + 1)])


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
