"""The ranges of inputs that violate a property, after Sato et al. (2020): find one, grow it, exclude it, repeat."""

import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from failrank.certification.trees.grid import Ranks
from failrank.certification.trees.model import TreeModel
from failrank.certification.trees.property import TreeProperty
from failrank.certification.trees.search import Search
from failrank.formats.deadline import OutOfTime
from failrank.results import ViolationDetails

MAX_RANGES = 50

_HULL_SHARE = 1 / 3  # of the time that is left
_LOWER = 0
_UPPER = 1


def violating_ranges(
    model: TreeModel, prop: TreeProperty, first: Ranks, violations: Search | None, deadline: float
) -> ViolationDetails:
    """`grown` is false if time ran out while the last range was growing; all its inputs still violate."""
    ranges = [np.array([first, first])]
    hull = None
    is_complete = False
    is_grown = False
    with suppress(OutOfTime):
        violations = violations or Search(model, prop, True, deadline)
        ends = _Ends(violations, prop.weighed)
        ranges[0] = ends.cell(first)
        with suppress(OutOfTime):
            if not violations.has_skipped:
                hull = _hull(violations, ends, first, deadline - (deadline - time.monotonic()) * (1 - _HULL_SHARE))
        passes = Search(model, prop, False, deadline)
        while True:
            _grow(ranges[-1], passes, ends, deadline)
            is_grown = True
            violations.exclude(*ranges[-1])
            if (point := violations.violation(deadline)) is None:
                is_complete = not violations.has_skipped
            if point is None or len(ranges) == MAX_RANGES:
                break
            ranges.append(ends.cell(point))
            is_grown = False
    if is_complete:
        hull = np.array([np.min(ranges, axis=0)[_LOWER], np.max(ranges, axis=0)[_UPPER]])
    return {
        "ranges": [model.grid.for_json(*box) for box in ranges],
        "grown": is_grown,
        "complete": is_complete,
        "hull": None if hull is None else model.grid.for_json(*hull),
    }


class _Ends:
    """Where a box can end: at a cut, or anywhere along an input that a condition weighs."""

    def __init__(self, search: Search, weighed: set[int]) -> None:
        self._weighed = weighed
        self.widest = np.array([search.lower, search.upper])
        self._ends = [
            ([low, *(cut + 1 for cut in cuts)], [*cuts, high])
            for (low, high), cuts in zip(self.widest.T.tolist(), search.cuts, strict=True)
        ]

    def cell(self, point: Ranks) -> Ranks:
        box = np.array([point, point])
        for feature, (lowers, uppers) in enumerate(self._ends):
            if feature not in self._weighed:
                index = bisect_left(uppers, point[feature])
                box[:, feature] = lowers[index], uppers[index]
        return box

    def push(self, box: Ranks, side: int, feature: int, reaches: Callable[[int], bool]) -> None:
        """Moves one side of the box outwards, to the last end that it `reaches`."""
        start = int(box[side, feature])
        step = 1 if side == _UPPER else -1
        ends = None if feature in self._weighed else self._ends[feature][side][::step]
        good = 0 if ends is None else ends.index(start)
        trial = abs(int(self.widest[side, feature]) - start) if ends is None else len(ends) - 1
        bad = trial + 1
        # The widest end comes first, as most inputs do not matter.
        while trial > good:
            end = start + step * trial if ends is None else ends[trial]
            if reaches(end):
                good = trial
                box[side, feature] = end
            else:
                bad = trial
            trial = (good + bad) // 2


def _grow(box: Ranks, passes: Search, ends: _Ends, deadline: float) -> None:
    """In place, so that a time-out keeps what was gained."""
    for feature, side in np.ndindex(box.shape[1], 2):

        def all_violate(end: int, feature: int = feature, side: int = side) -> bool:
            added = box.copy()
            added[:, feature] = (end, box[side, feature] - 1) if side == _LOWER else (box[side, feature] + 1, end)
            return passes.candidate(added[_LOWER], added[_UPPER], deadline) is None

        ends.push(box, side, feature, all_violate)


def _hull(violations: Search, ends: _Ends, first: Ranks, deadline: float) -> Ranks:
    hull = ends.cell(first)
    seen = np.array([first, first])
    for feature, side in np.ndindex(len(first), 2):

        def some_violate(end: int, feature: int = feature, side: int = side) -> bool:
            """In the cell that has this end, or beyond it."""
            point = first.copy()
            point[feature] = end
            inner_end = ends.cell(point)[1 - side, feature]
            if seen[_LOWER, feature] <= inner_end <= seen[_UPPER, feature]:
                return True
            beyond = ends.widest.copy()
            beyond[1 - side, feature] = inner_end
            found = violations.candidate(beyond[_LOWER], beyond[_UPPER], deadline)
            if found is not None:
                seen[:] = np.minimum(seen[_LOWER], found), np.maximum(seen[_UPPER], found)
            return found is not None

        ends.push(hull, side, feature, some_violate)
    return hull
