"""Whether some confirmed failures have more in common than failures that are scattered at random would."""

import warnings
from collections.abc import Sequence

import numpy as np
import scipy

from failrank.evaluation.chance import LEVEL, MIN_FAILURES, chance_of_count
from failrank.ranking.selector import Signals
from failrank.records import Floats, Ints, Mask

_FITTED = 5000
# The pool is cut into regions twice, as a group may lie across a border of one cut.
_REGIONS = (16, 32)
_TESTS = 3
# The queue digs where it has found failures, so even scattered ones are found in heaps. Any one place is taken to
# have been searched this much more closely than the pool, as far as failures are left to find, and were not
# found by an audit.
_DIGGING = 1.5


class Scatter:
    """Chance puts each failure on any image of the pool, and gives it any wrong answer.

    Failures of one true class beat it if too many are of that class, of one confusion, or of one region of the pool.
    Each of the three binomial tests is multiplied by the classes, pairs or regions that could have stood out instead.
    """

    def __init__(
        self, signals: Signals, found: Mask, true_classes: Ints, images: Mask, drawn: Mask, unfound: float
    ) -> None:
        self._signals = signals
        self._true_classes = true_classes
        self._evidence = np.zeros(len(found), dtype=bool)
        # Near-duplicates fail together, so they count once.
        self._evidence[signals.duplicates.distinct(np.flatnonzero(found), len(found))] = True
        count = int(found.sum())
        self._digging = min(_DIGGING, 1 + unfound / count, count / max(int(np.sum(found & drawn)), 1))
        classes = signals.probs.shape[1]
        # The model's answers stand in for the classes' sizes. It may overlook a class, so none is taken to be rare.
        sizes = np.bincount(signals.predicted[images], minlength=classes)
        self._shares = np.maximum(sizes / images.sum(), 1 / classes)
        sample = signals.context[np.random.default_rng(0).permutation(np.flatnonzero(images))[:_FITTED]]
        self._cuts = [centres_of(sample, count) for count in _REGIONS]
        self._region_shares = self._by_region(sample) / len(sample)

    def may_stand_out(self, rows: Ints) -> bool:
        return bool(self._evidence[rows].sum() >= MIN_FAILURES)

    def standing_out(self, groups: Sequence[Ints]) -> list[Ints]:
        """Return the groups that beat chance. Each holds rows of one true class.

        A large group would hide smaller ones, so the rest are tested again without the failures that it explains.
        """
        # Only confirmed failures count, as the suspected ones were guessed from those.
        waiting = {place: rows[self._evidence[rows]] for place, rows in enumerate(groups) if self.may_stand_out(rows)}
        failures = int(self._evidence.sum())
        unexplained = np.ones(len(self._shares), dtype=bool)
        passed = []
        while unexplained.any():
            crowding = self._digging * self._shares.sum() / self._shares[unexplained].sum()
            if not (places := [place for place, rows in waiting.items() if self._stands_out(rows, failures, crowding)]):
                break
            for place in places:
                rows = waiting.pop(place)
                failures -= len(rows)
                unexplained &= np.arange(len(unexplained)) != self._true_classes[rows[0]]
                passed.append(groups[place])
        return passed

    def _stands_out(self, rows: Ints, failures: int, crowding: float) -> bool:
        def is_too_many(counts: Ints, shares: Floats, tried: int) -> bool:
            chances = chance_of_count(counts, failures, crowding * shares)
            return bool(np.any((counts >= MIN_FAILURES) & (chances * tried * _TESTS <= LEVEL)))

        classes = len(self._shares)
        true = self._true_classes[rows[0]]
        own = self._shares[true] if true >= 0 else 1 / classes
        answers = self._shares / (self._shares.sum() - own * (true >= 0))
        confusions = np.bincount(self._signals.predicted[rows], minlength=classes)
        regions = self._by_region(self._signals.context[rows])
        return (
            is_too_many(np.array([len(rows)]), np.array([own]), classes)
            or is_too_many(confusions, own * answers, classes * (classes - 1))
            or is_too_many(regions, np.maximum(self._region_shares, 1 / max(_REGIONS)), len(regions))
        )

    def _by_region(self, points: Floats) -> Ints:
        return np.concatenate(
            [np.bincount(scipy.cluster.vq.vq(points, cut)[0], minlength=len(cut)) for cut in self._cuts]
        )


def centres_of(points: Floats, count: int) -> Floats:
    """Return up to `count` centres by k-means, from a sample if the points are many."""
    random = np.random.default_rng(0)
    fitted = np.unique(points[random.permutation(len(points))[:_FITTED]], axis=0)
    with warnings.catch_warnings(action="ignore"):  # Of a piece that came out empty.
        return np.asarray(
            scipy.cluster.vq.kmeans2(fitted, min(count, len(fitted)), iter=20, minit="++", seed=random)[0]
        )
