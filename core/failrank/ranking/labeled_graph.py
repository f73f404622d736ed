"""These are the published TestRank's graphs. The main one links every item to its nearest labeled items."""

from dataclasses import dataclass

import numpy as np

from failrank.neighbors import nearest
from failrank.records import Floats, Ints, Mask

NO_LINK = -1
# Above this many new labels, one faiss search beats a pass over the pool for each.
_MAX_SINGLE_ADDS = 32


@dataclass
class Graph:
    links: Ints  # (N, k): rows in no order, or NO_LINK
    similarities: Floats  # (N, k)

    @staticmethod
    def of_links(context: Floats, links: Ints) -> "Graph":
        similarities = np.empty(links.shape, dtype=np.float32)
        for column in range(links.shape[1]):
            similarities[:, column] = np.einsum("nd,nd->n", context, context[links[:, column]])
        return Graph(links, similarities)


class LabeledGraph(Graph):
    def __init__(self, context: Floats, k: int) -> None:
        self._context = context
        self._labeled = np.zeros(len(context), dtype=bool)
        shape = (len(context), k)
        super().__init__(np.full(shape, NO_LINK, dtype=np.int32), np.full(shape, -np.inf, dtype=np.float32))
        self._weakest = self.similarities[:, 0].copy()

    def update(self, labeled: Mask) -> None:
        """Bring the links in line with the set of labeled items, touching only what changed."""
        added = np.flatnonzero(labeled & ~self._labeled)
        removed = np.flatnonzero(self._labeled & ~labeled)
        if len(added) > _MAX_SINGLE_ADDS:
            self._labeled = labeled.copy()
            self._search(np.arange(len(labeled)))
            return
        if len(removed):
            self._labeled[removed] = False
            self._search(np.flatnonzero(np.isin(self.links, removed).any(axis=1)))
        for row in added.tolist():
            self._add(row)

    def extend(self, context: Floats) -> None:
        """Append unlabeled items."""
        known = len(self._context)
        more = LabeledGraph(context, self.links.shape[1])
        for name, values in vars(more).items():
            setattr(self, name, np.concatenate([getattr(self, name), values]))
        self._search(np.arange(known, len(self._context)))

    def _add(self, row: int) -> None:
        """Let the new label replace the weakest link of each item that it is nearer to, in one similarity pass."""
        self._labeled[row] = True
        # Not BLAS, whose idle threads would spin while torch's need the cores.
        similarity = np.einsum("nd,d->n", self._context, self._context[row])
        similarity[row] = -np.inf
        nearer = np.flatnonzero(similarity > self._weakest)
        slots = self.similarities[nearer].argmin(axis=1)
        self.links[nearer, slots] = row
        self.similarities[nearer, slots] = similarity[nearer]
        self._weakest[nearer] = self.similarities[nearer].min(axis=1)

    def _search(self, rows: Ints) -> None:
        k = self.links.shape[1]
        labeled = np.flatnonzero(self._labeled)
        found, similarities = nearest(self._context[rows], self._context[labeled], k + 1)
        found = labeled[found]
        similarities[found == rows[:, None]] = -np.inf
        best = np.argsort(-similarities, axis=1, kind="stable")[:, :k]
        found = np.take_along_axis(found, best, axis=1)
        similarities = np.take_along_axis(similarities, best, axis=1)
        self.links[rows] = NO_LINK
        self.similarities[rows] = -np.inf
        self.links[rows, : best.shape[1]] = np.where(np.isinf(similarities), NO_LINK, found)
        self.similarities[rows, : best.shape[1]] = similarities
        self._weakest[rows] = self.similarities[rows].min(axis=1)


class PartOfPool:
    """This is the labeled graph of some items. It has all the labeled ones, so a GCN scores each as in the pool."""

    def __init__(self, context: Floats, k: int) -> None:
        self._context = context
        self.rows: Ints = np.empty(0, dtype=np.int64)
        self.graph = LabeledGraph(context[:0], k)

    def cover(self, rows: Ints, labeled: Mask) -> "PartOfPool":
        """Take in these rows and the labeled ones, and follow the labels."""
        new = np.setdiff1d(np.concatenate([rows, np.flatnonzero(labeled)]), self.rows)
        if len(new):
            self.rows = np.concatenate([self.rows, new])
            self.graph.extend(self._context[new])
        self.graph.update(labeled[self.rows])
        return self
