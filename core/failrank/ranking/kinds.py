"""A kind of failure is a true class with a predicted one. More of a kind that is well known teach little."""

from dataclasses import dataclass

import numpy as np

from failrank.records import UNANSWERED, Floats, Ints

# The most that an item's place in the queue suffers, as a share of its chance of failure.
DISCOUNT = 0.15
# Half of that is reached with this many labeled failures of its kind.
ESTABLISHED = 1


@dataclass(frozen=True)
class Kinds:
    """It holds the kind that each item is likeliest to be, if it fails."""

    predicted: Ints  # (N,)
    width: int  # the number of classes, and one for "none of these"
    pairs: Ints  # (K,), sorted
    of_item: Ints  # (N,), positions in `pairs`

    @classmethod
    def of(cls, predicted: Ints, rivals: Ints, width: int) -> "Kinds":
        pairs, of_item = np.unique(predicted.astype(np.int64) * width + rivals, return_inverse=True)
        return cls(predicted, width, pairs, of_item.astype(np.int32))

    def priorities(self, labels: Ints, scores: Floats) -> Floats:
        """Return the scores, lowered for the kinds that the labels have shown often."""
        rows = np.flatnonzero(labels != UNANSWERED)
        truth = np.where(labels[rows] < 0, self.width - 1, labels[rows])
        seen = np.sort(self.predicted[rows].astype(np.int64) * self.width + truth)
        counts = seen.searchsorted(self.pairs, side="right") - seen.searchsorted(self.pairs)
        return np.asarray(scores * (1 - DISCOUNT * counts / (counts + ESTABLISHED))[self.of_item])
