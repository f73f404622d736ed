"""Regions are parts of the pool that the model calls the same and that look safe: where a blind spot would hide."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from failrank.neighbors import unit_length
from failrank.ranking.selector import Arrays, Signals
from failrank.records import Floats, Ints, Mask, row_chunks

# Raise it with any change to `_divide`, or to the chances that it is given, so that an old cache is not read.
_REVISION = 1
# An item looks safe if its chance of failure is lower, before any label.
SAFE = 0.25
# A predicted class is halved until no cell has more than this share of the pool.
CELL_SHARE = 1 / 64
# A smaller part is halved too if the cosine between its halves' middles is lower.
APART = 0.2
MIN_CELL = 5
_SAMPLE = 4000
_ROUNDS = 5
# A part that is unlike the rest of its class is strange even if it resembles no other class.
_LEAST_RIVAL = 0.15


@dataclass(frozen=True)
class Regions:
    """The M cells do not overlap. Each of the R regions is a cell, or a part of a class that was halved further."""

    cell: Ints  # (N,), or -1 for an item that does not look safe
    members: Ints  # rows by cell, from its middle outwards
    starts: Ints  # (M + 1,), of each cell in `members`
    cells: sparse.csr_array  # (R, M), 1 where the region has the cell
    # (R,): how much more it is like another class than like the rest of its own. NaN for a whole class.
    strangeness: Floats

    @classmethod
    def of(cls, signals: Signals, chances: Floats) -> "Regions":
        arrays = signals.cached(f"regions{_REVISION}-{signals.checksum}", lambda: _divide(signals, chances < SAFE))
        shape = (len(arrays["strangeness"]), len(arrays["starts"]) - 1)
        first, past = arrays["spans"].T
        held = np.concatenate([first[:0], *map(np.arange, first, past)])
        cells = sparse.csr_array((np.ones(len(held)), held, np.concatenate([[0], np.cumsum(past - first)])), shape)
        return cls(arrays["cell"], arrays["members"], arrays["starts"], cells, arrays["strangeness"])

    def rows(self, cell: int) -> Ints:
        return self.members[self.starts[cell] : self.starts[cell + 1]]

    def means(self, values: Floats) -> Floats:
        """Return each region's mean of those of the items' values that are not NaN, or NaN if it has none."""
        rows = self.members[~np.isnan(values[self.members])]
        sums, counts = (
            self.cells @ np.bincount(self.cell[rows], each, self.cells.shape[1]) for each in (values[rows], None)
        )
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def _divide(signals: Signals, safe: Mask) -> Arrays:
    context = signals.context
    # By confidence and not by row, so that neither a sample nor a tie depends on the order of the pool.
    rows: Ints = np.flatnonzero(safe)
    confidence = np.asarray(signals.probs[rows, signals.predicted[rows]])
    rows = rows[np.lexsort((context[rows, 0], confidence, signals.predicted[rows]))]
    classes = [part for part in np.split(rows, np.flatnonzero(np.diff(signals.predicted[rows])) + 1) if len(part)]
    largest = max(CELL_SHARE * len(context), 4 * MIN_CELL)
    cells: list[Ints] = []
    spans: list[tuple[int, int]] = []
    roots: list[int] = []

    def halve(rows: Ints) -> None:
        first = len(cells)
        side = _sides(context, rows)
        is_even = MIN_CELL <= side.sum() <= len(rows) - MIN_CELL
        if is_even and (len(rows) > largest or _likeness(context, rows[side], rows[~side]) < APART):
            halve(rows[side])
            halve(rows[~side])
        else:
            cells.append(rows)
        spans.append((first, len(cells)))

    for rows in classes:
        halve(rows)
        roots += [len(spans) - 1] * (len(spans) - len(roots))
    sums = np.array([_sum(context, rows) for rows in cells]).reshape(len(cells), context.shape[1])
    cell = np.full(len(context), -1, np.int32)
    for number, rows in enumerate(cells):
        cell[rows] = number
        cells[number] = rows[np.argsort(-_along(context, rows, sums[number]), kind="stable")]
    totals = np.array([sums[first:past].sum(axis=0) for first, past in spans]).reshape(len(spans), context.shape[1])
    return {
        "cell": cell,
        "members": np.concatenate([np.empty(0, np.int64), *cells]),
        "starts": np.cumsum([0, *map(len, cells)]),
        "spans": np.array(spans, np.int64).reshape(-1, 2),
        "strangeness": _strangeness(totals, np.array(roots, np.int64)),
    }


def _sides(context: Floats, rows: Ints) -> Mask:
    """Split by 2-means, which starts from the main axis and so needs no seed."""
    sample = context[rows[:: len(rows) // _SAMPLE + 1]].astype(np.float64)
    middle = sample.mean(axis=0)
    sample -= middle
    normal = np.linalg.eigh(sample.T @ sample)[1][:, -1]
    offset = 0.0
    for _ in range(_ROUNDS):
        side = sample @ normal > offset
        if side.all() or not side.any():
            break
        one = sample[side].mean(axis=0)
        other = sample[~side].mean(axis=0)
        normal = one - other
        offset = normal @ (one + other) / 2
    return np.asarray(_along(context, rows, normal) > offset + normal @ middle)


def _likeness(context: Floats, one: Ints, other: Ints) -> float:
    middles = unit_length(np.stack([_sum(context, one), _sum(context, other)]))
    return float(middles[0] @ middles[1])


def _along(context: Floats, rows: Ints, direction: Floats) -> Floats:
    return np.concatenate([context[rows[part]] @ direction for part in row_chunks(len(rows), context.shape[1])])


def _sum(context: Floats, rows: Ints) -> Floats:
    parts = row_chunks(len(rows), context.shape[1])
    return np.asarray(sum(context[rows[part]].sum(axis=0, dtype=np.float64) for part in parts))


def _strangeness(totals: Floats, roots: Ints) -> Floats:
    """`totals` sums each region's vectors, and `roots` names the region that is its whole class."""
    wholes, classes = np.unique(roots, return_inverse=True)
    strangeness = np.full(len(roots), np.nan)
    parts = np.flatnonzero(roots != np.arange(len(roots)))
    middles = unit_length(totals[parts])
    to_others = middles @ unit_length(totals[wholes]).T
    to_others[np.arange(len(parts)), classes[parts]] = 0
    to_own = np.einsum("rd,rd->r", middles, unit_length(totals[roots[parts]] - totals[parts]))
    strangeness[parts] = to_others.max(axis=1, initial=_LEAST_RIVAL) - to_own
    return strangeness
