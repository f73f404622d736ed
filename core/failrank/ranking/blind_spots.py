"""Looking for regions in which the model is sure and wrong throughout, so that no neighbour contradicts it."""

from dataclasses import dataclass

import numpy as np

from failrank.ranking.regions import Regions
from failrank.ranking.selector import Signals
from failrank.records import UNANSWERED, Floats, Ints, Mask, Reason

# The chance that a region is a blind spot: without any sign, and at which strangeness it is one in two.
BASE_RISK = 0.03
STRANGE = 0.25
STRANGENESS_SCALE = 0.1
# Likewise for how well a region fits the training images of its predicted class.
UNLIKE_TRAINING = -0.1
TRAINING_SCALE = 0.04
# A probe is due once the images that it may uncover, as a share of the pool, times the labels so far reach this.
PROBE_WORTH = 0.7
# However small, a region that is surely a blind spot counts as this share: its probe will not be a wasted label.
LIKELY_SHARE = 0.04
PROBE_SPACING = 10
MAX_PROBES = 20  # in one queue
# A label among this many images in the middle of a cell speaks for the cell.
CORE = 8
_CORE_CANDIDATES = 512
FOLLOW_UPS = 3
_BLIND_FAILURE_RATE = 0.9
_LEAST_CHANCE = 0.02
# Right answers that a failing cell is credited with, so that its chance rises with each failure.
_DOUBT = 0.25
_TIE_BREAK = 0.02


@dataclass(frozen=True)
class _Tally:
    """Each has a value for each cell."""

    wrong: Floats
    right: Floats
    wrong_in_core: Floats
    right_in_core: Floats
    log_ratio: Floats  # how much likelier the labels are if the cell is a blind spot

    @property
    def failing(self) -> Mask:
        return np.asarray(self.wrong_in_core > self.right_in_core)

    @property
    def blind(self) -> Mask:
        """One failure may be chance, and raising a whole cell for it could waste a batch of labels."""
        return np.asarray(self.wrong_in_core > self.right_in_core + 1)


class BlindSpots:
    """`chances` are those of failure before any label. With a `relevance` of 0 the context is noise, and it is idle."""

    def __init__(self, signals: Signals, chances: Floats, relevance: float) -> None:
        self._predicted = signals.predicted
        self._chances = chances
        self._regions = regions = Regions.of(signals, chances)
        self._sizes = np.diff(regions.starts)
        self._in_core = np.zeros(len(chances), dtype=bool)
        self._cores = [_core(signals, regions.rows(cell)) for cell in range(len(self._sizes))]
        for core in self._cores:
            self._in_core[core] = True
        signs = np.nan_to_num((regions.strangeness - STRANGE) / STRANGENESS_SCALE, nan=-np.inf)
        if signals.training_fit is not None:
            signs = np.fmax(signs, (UNLIKE_TRAINING - regions.means(signals.training_fit)) / TRAINING_SCALE)
        risk = BASE_RISK + (1 - 2 * BASE_RISK) * (1 + np.tanh(signs / 2)) / 2
        self._log_odds = np.log(risk / (1 - risk))
        shares = (regions.cells @ self._sizes) / len(chances)
        self._worth = relevance * risk * np.maximum(shares, risk * LIKELY_SHARE)

    def raised(self, labels: Ints, scores: Floats) -> Floats:
        """Return the scores, in which a cell whose middle keeps failing is raised to its rate of failure."""
        tally = self._tally(labels)
        scores = scores.copy() if tally.blind.any() else scores
        for cell in np.flatnonzero(tally.blind).tolist():
            rows = self._regions.rows(cell)
            rate = tally.wrong[cell] / (tally.wrong[cell] + tally.right[cell] + _DOUBT)
            scores[rows] = np.maximum(scores[rows], rate * (1 - _TIE_BREAK * (1 - scores[rows])))
        return scores

    def is_blind(self, labels: Ints, rows: Ints) -> Mask:
        return np.append(self._tally(labels).blind, False)[self._regions.cell[rows]]

    def placed(self, labels: Ints, among: Mask, n: int) -> dict[int, tuple[int, Reason]]:
        """Return the follow-ups and the probes, each with its reason, by their places among the next `n` picks."""
        tally = self._tally(labels)
        follow_ups = self._follow_ups(tally, among)
        placed = {2 * turn: (row, Reason.FOLLOW_UP) for turn, row in enumerate(follow_ups)}
        for place, row in self._probes(tally, labels, among, n).items():
            if row not in follow_ups:
                placed[place + (place in placed)] = (row, Reason.PROBE)
        return placed

    def _follow_ups(self, tally: _Tally, among: Mask) -> list[int]:
        """Return an item of each cell in or beside which a failure was a surprise, and that is not yet settled."""
        cells = self._regions.cells
        in_core = tally.wrong_in_core + tally.right_in_core
        wanted = tally.failing & (in_core < FOLLOW_UPS)
        undecided = in_core == 0
        # Smaller regions come first, and the smallest that has a label speaks for a cell.
        for region in np.flatnonzero(cells @ (tally.wrong + tally.right)).tolist():
            own = self._cells_of(region)
            is_proven = len(own) == 1 or tally.failing[own].any()
            if is_proven and self._log_odds[region] + tally.log_ratio[own].sum() > 0:
                wanted[own] |= undecided[own]
            undecided[own] = False
        order = np.flatnonzero(wanted)[np.lexsort((-self._sizes[wanted], tally.wrong[wanted] == 0))]
        return [row for cell in order.tolist() if (row := self._middle(cell, among)) is not None]

    def _probes(self, tally: _Tally, labels: Ints, among: Mask, n: int) -> dict[int, int]:
        """Return the middles of regions that no label has reached, by their places among the next `n` picks."""
        count = int(np.count_nonzero(labels != UNANSWERED))
        # A failure at the edge of a cell says little, since the queue goes for those.
        reached = (tally.right + tally.wrong_in_core > 0).astype(float)
        # Hardly any label but a probe's falls on the very middle of a cell.
        middles = self._regions.members[self._regions.starts[:-1]]
        spent = int(np.count_nonzero(labels[middles] == self._predicted[middles]))
        probes: dict[int, int] = {}
        place = -PROBE_SPACING
        while len(probes) < MAX_PROBES:
            worth = np.where(self._regions.cells @ reached == 0, self._worth, 0)
            if not worth.any():
                break
            region = int(worth.argmax())
            due = max(PROBE_WORTH / worth[region], PROBE_SPACING * (spent + len(probes) + 0.5))
            if (next_place := max(int(due) - count, place + PROBE_SPACING)) >= n:
                break
            own = self._cells_of(region)
            cell = int(own[self._sizes[own].argmax()])
            reached[cell] = 1
            if (row := self._middle(cell, among)) is not None:
                place = next_place
                probes[place] = row
        return probes

    def _cells_of(self, region: int) -> Ints:
        cells = self._regions.cells
        return np.asarray(cells.indices[cells.indptr[region] : cells.indptr[region + 1]])

    def _middle(self, cell: int, among: Mask) -> int | None:
        core = self._cores[cell]
        return next(iter(core[among[core]].tolist()), None)

    def _tally(self, labels: Ints) -> _Tally:
        rows = np.flatnonzero(labels != UNANSWERED)
        rows = rows[self._regions.cell[rows] >= 0]
        wrong = labels[rows] != self._predicted[rows]
        core = self._in_core[rows]
        chances = np.maximum(self._chances[rows], _LEAST_CHANCE)
        ratios = np.where(wrong, _BLIND_FAILURE_RATE / chances, (1 - _BLIND_FAILURE_RATE) / (1 - chances))
        weights = (wrong, ~wrong, wrong & core, ~wrong & core, np.log(ratios))
        return _Tally(
            *(np.bincount(self._regions.cell[rows], each, len(self._sizes)).astype(float) for each in weights)
        )


def _core(signals: Signals, rows: Ints) -> Ints:
    """Return the first of a cell's rows, with one of each group of near-duplicates: a copy is no second witness."""
    rows = rows[:_CORE_CANDIDATES]
    vectors = signals.context[rows]
    kept = np.ones(len(rows), dtype=bool)
    for turn in range(CORE):
        if len(places := np.flatnonzero(kept)) > turn:
            after = places[turn] + 1
            kept[after:] &= vectors[after:] @ vectors[after - 1] < signals.duplicates.least_similarity
    return rows[kept][:CORE]
