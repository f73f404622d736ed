"""A weighted sample of the pool, split by class or by slice."""

from collections.abc import Sequence

import numpy as np

from failrank.evaluation.audit_sample import Sample
from failrank.evaluation.intervals import weighted_share
from failrank.records import BAD_IMAGE, Ints, Mask, is_open, is_verdict
from failrank.results import ClassFigures, ConfusionCell, ShareRight


class Breakdown:
    """Bad images and open items take no part."""

    def __init__(self, sample: Sample, codes: Ints, predicted: Ints) -> None:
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

    def accuracy(self, members: Mask) -> ShareRight | None:
        """Among these items of the pool. None if only hunted labels would speak for some that have none."""
        if (members & self._open).any():
            return self._share_right(members[self._rows])
        right = (self._codes == self._predicted)[members & (self._codes != BAD_IMAGE)]
        share = float(right.sum() / max(len(right), 1))
        return _figure(share, share, share, len(right)) if len(right) else None

    def by_class(self, classes: Sequence[str]) -> list[ClassFigures]:
        """For each class that the model predicts or a label names."""
        everything_known = not self._open.any()
        return [
            {
                "class": classes[code],
                "share": float(self._weights @ (self._truth == code) / self._weights.sum()),
                "predicted_share": float(np.mean(self._predicted == code)),
                "precision": self.accuracy(self._predicted == code),
                "recall": self.accuracy(self._codes == code)
                if everything_known
                else self._share_right(self._truth == code),
            }
            for code in np.union1d(self._predicted, self._truth[self._truth >= 0]).tolist()
        ]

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
