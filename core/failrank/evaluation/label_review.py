"""Labels worth a second look: those that the model and the item's neighbours both contradict."""

from dataclasses import dataclass

import numpy as np

from failrank.ranking.true_class import FailRank
from failrank.records import UNANSWERED, Ints, Progress, is_verdict

_FOLDS = 5
# A label that the ranker gives more of a chance than this belongs to a hard image, and is left in peace.
_MAX_BELIEF = 0.1


@dataclass(frozen=True)
class Doubt:
    row: int
    belief: float  # in the label, of a ranker that never saw it
    neighbors: int  # the class that the neighbours favour
    suggested: int


def doubted_labels(ranker: FailRank, codes: Ints, progress: Progress) -> list[Doubt]:
    """Most doubtful first. Each label is judged without itself and its near-duplicates, which may share its mistake."""
    signals = ranker.signals
    labels = np.where(is_verdict(codes), codes, UNANSWERED)
    suspects = np.flatnonzero((codes >= 0) & (codes != signals.predicted))
    doubts = []
    for fold in range(min(_FOLDS, len(suspects))):
        progress("Checking the labels", fold, _FOLDS)
        rows = suspects[fold::_FOLDS]
        # Agreeing labels leave in the same share, or the fit would trust the model too much.
        left_out = np.isin(np.arange(len(codes)), [*rows, *np.flatnonzero(codes == signals.predicted)[fold::_FOLDS]])
        others = np.where(signals.duplicates.counts(left_out) > 0, UNANSWERED, labels)
        for row, beliefs in zip(rows.tolist(), ranker.beliefs(others, rows), strict=True):
            near = signals.neighbors[row]
            code = codes[row]
            known = others[near]
            votes = signals.probs[near[known == UNANSWERED]].sum(axis=0)
            votes += np.bincount(known[known >= 0], minlength=len(votes))
            if beliefs[code] < min(_MAX_BELIEF, beliefs.max()) and votes.argmax() != code:
                doubts.append(Doubt(row, float(beliefs[code]), int(votes.argmax()), int(beliefs.argmax())))
    return sorted(doubts, key=lambda doubt: doubt.belief)
