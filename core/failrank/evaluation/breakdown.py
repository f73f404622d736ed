"""A weighted sample of the pool, split by class or by slice."""

import math
from collections.abc import Sequence

import numpy as np

from failrank.evaluation.accuracy import PoolAccuracy
from failrank.evaluation.audit_sample import Sample
from failrank.evaluation.chance import LEVEL, MIN_FAILURES, chance_of_overlap
from failrank.evaluation.intervals import weighted_share
from failrank.records import BAD_IMAGE, Ints, Mask, is_failure, is_open, is_verdict
from failrank.results import ClassFigures, ConfusionCell, ShareRight


class Breakdown:
    """Bad images and open items take no part."""

    def __init__(self, sample: Sample, codes: Ints, predicted: Ints, pool: PoolAccuracy) -> None:
        self._pool = pool
        judged = is_verdict(codes[sample.rows])
        self._rows = sample.rows[judged]
        self._drawn = sample.drawn[judged]
        self._weights = sample.weights[judged]
        self._leverage = sample.leverage[judged]
        self._codes = codes
        self._predicted = predicted
        self._open = is_open(codes)
        self._truth = codes[self._rows]
        self._said = predicted[self._rows]
        self._images = codes != BAD_IMAGE
        self._wrong = is_failure(codes, predicted)
        self._audited = np.unique(self._rows[self._drawn])

    def accuracy(self, members: Mask) -> ShareRight | None:
        """Among these items of the pool. None if only hunted labels would speak for some that have none."""
        if (members & self._open).any():
            return self._share_right(members[self._rows])
        right = (self._codes == self._predicted)[members & self._images]
        share = float(right.sum() / max(len(right), 1))
        return _figure(share, share, share, len(right)) if len(right) else None

    def is_weak(self, figure: ShareRight | None, members: Mask, tried: int) -> bool:
        """Whether these items fail more than the pool, beyond what chance gives to the worst of `tried` such parts."""
        if figure is None or figure["high"] >= self._pool.accuracy_at(self._pool.failures):
            return False
        if (found := int(np.sum(self._wrong & members))) < MIN_FAILURES:
            return False
        # Fisher's exact test on the pool, were all its open members right and the others as wrong as they may be.
        size = int(np.sum(members & self._images))
        chances = [chance_of_overlap(found, size, math.ceil(self._pool.most - 1e-6), int(self._images.sum()))]
        if len(self._audited):  # And on the audit's draws, which no hunt has steered.
            inside = members[self._audited]
            wrong = self._wrong[self._audited]
            both = int(np.sum(inside & wrong))
            chances.append(chance_of_overlap(both, int(inside.sum()), int(wrong.sum()), len(wrong)))
        return min(chances) * len(chances) * tried <= LEVEL

    def by_class(self, classes: Sequence[str]) -> list[ClassFigures]:
        """For each class that the model predicts or a label names."""
        everything_known = not self._open.any()
        predicted = self._predicted[self._images]
        named = np.union1d(predicted, self._truth[self._truth >= 0]).tolist()

        def figures(code: int) -> ClassFigures:
            labeled = self._codes == code
            recall = self.accuracy(labeled) if everything_known else self._share_right(self._truth == code)
            return {
                "class": classes[code],
                "share": float(self._weights @ (self._truth == code) / self._weights.sum()),
                "predicted_share": float(np.mean(predicted == code)),
                "precision": self.accuracy(self._predicted == code),
                "recall": recall,
                # Any open item may be of the class.
                "weak": self.is_weak(recall, labeled | self._open, len(named)),
            }

        return [figures(code) for code in named]

    def confusion(self, classes: Sequence[str]) -> list[ConfusionCell]:
        """The cells that are not empty, largest first. A true class of None is "none of these"."""
        pairs, cell = np.unique(np.column_stack([self._truth, self._said]), axis=0, return_inverse=True)
        shares = np.bincount(cell, self._weights) / self._weights.sum()
        audited = np.bincount(cell, self._drawn)
        return [
            {
                "true": classes[pairs[place, 0]] if pairs[place, 0] >= 0 else None,
                "predicted": classes[pairs[place, 1]],
                "share": float(shares[place]),
                "labels": int(audited[place]),
            }
            for place in np.argsort(-shares, kind="stable")
        ]

    def _share_right(self, inside: Mask) -> ShareRight | None:
        if not (labels := len(np.unique(self._rows[inside & self._drawn]))):
            return None
        right = (self._truth == self._said)[inside]
        return _figure(*weighted_share(right, self._weights[inside], self._leverage[inside]), labels=labels)


def _figure(value: float, low: float, high: float, labels: int) -> ShareRight:
    return {"value": value, "low": low, "high": high, "labels": labels}
