"""Labels worth a second look: those that the model and the item's neighbours both contradict."""

from dataclasses import dataclass

import numpy as np

from failrank.evaluation.chance import are_discoveries, chance_of_count
from failrank.ranking.selector import Signals
from failrank.ranking.true_class import FailRank
from failrank.records import UNANSWERED, Ints, Mask, Progress, is_verdict

_FOLDS = 5
# A label that the ranker gives more of a chance than this belongs to a hard image, and is left in peace.
_MAX_BELIEF = 0.1
_MIN_LIKENESS = 0.7
_MIN_VOTES = 3
_MAX_FITTED = 20_000


@dataclass(frozen=True)
class Doubt:
    row: int
    belief: float  # in the label, of a ranker that never saw it
    neighbors: int  # the class that the neighbours favour
    suggested: int


def thinned(labels: Ints) -> Ints:
    """Return the labels, or a random part if they are many. More would slow a fit of the ranker, and hardly move it."""
    kept = labels.copy()
    kept[np.random.default_rng(0).permutation(np.flatnonzero(labels != UNANSWERED))[_MAX_FITTED:]] = UNANSWERED
    return kept


def doubted_labels(ranker: FailRank, codes: Ints, progress: Progress) -> list[Doubt]:
    """Most doubtful first. Each label is judged without itself and its near-duplicates, which may share its mistake."""
    signals = ranker.signals
    labels = np.where(is_verdict(codes), codes, UNANSWERED)
    suspects = np.flatnonzero((codes >= 0) & (codes != signals.predicted))
    favoured = _outvoted(signals, labels, suspects)
    doubts = []
    for fold in range(_FOLDS):
        progress("Checking the labels", fold, _FOLDS)
        if not (rows := [row for row in suspects[fold::_FOLDS].tolist() if row in favoured]):
            continue
        left_out = np.zeros(len(codes), dtype=bool)
        left_out[suspects[fold::_FOLDS]] = True
        # Agreeing labels leave in the same share, or the fit would trust the model too much.
        left_out[np.flatnonzero(codes == signals.predicted)[fold::_FOLDS]] = True
        others = thinned(np.where(signals.duplicates.counts(left_out) > 0, UNANSWERED, labels))
        for row, beliefs in zip(rows, ranker.beliefs(others, np.array(rows)), strict=True):
            if (belief := float(beliefs[codes[row]])) < min(_MAX_BELIEF, beliefs.max()):
                doubts.append(Doubt(row, belief, favoured[row], int(beliefs.argmax())))
    return sorted(doubts, key=lambda doubt: doubt.belief)


def _outvoted(signals: Signals, labels: Ints, rows: Ints) -> dict[int, int]:
    """Return, by row, the other class that its neighbours name, where they are alike and agree beyond chance.

    A neighbour names its label, or else the model's answer. By chance it would name a class as often as the pool does.
    """
    if len(rows) == 0 or signals.neighbors.shape[1] == 0:
        return {}
    named = np.where(labels == UNANSWERED, signals.predicted, labels)
    near = signals.neighbors[rows]
    is_copy = signals.similarities[rows] >= signals.duplicates.least_similarity
    votes = np.where(is_copy, signals.predicted[near], named[near])
    support = np.stack([np.sum(votes == column[:, None], axis=1) for column in votes.T], axis=1) * (votes >= 0)
    favoured = votes[np.arange(len(rows)), support.argmax(axis=1)]
    counts = support.max(axis=1)
    shares = np.bincount(named[named >= 0], minlength=signals.probs.shape[1]) / len(named)
    needed = np.maximum(np.sum(votes == labels[rows, None], axis=1) + 1, min(_MIN_VOTES, near.shape[1]))
    for_any = chance_of_count(counts, near.shape[1], shares[np.maximum(favoured, 0)]) * np.count_nonzero(shares)
    # The model's answer is named beforehand, so its test needs no allowance for the other classes.
    said = signals.predicted[rows]
    seconded = np.sum(votes == said[:, None], axis=1)
    for_model = np.where(seconded >= needed, chance_of_count(seconded, near.shape[1], shares[said]), 1)
    outvoted = (counts >= needed) & are_discoveries(2 * np.minimum(for_any, for_model))
    return {
        int(rows[place]): int(favoured[place])
        for place in np.flatnonzero(outvoted)
        if _is_alike(signals, named, rows[place], votes[place] == favoured[place])
    }


def _is_alike(signals: Signals, named: Ints, row: int, voting: Mask) -> bool:
    """Whether the item is nearly as similar to these of its neighbours as they are to others of their class.

    An image of a rare class has neighbours too, but they are only the least unlike it.
    """
    voters = signals.neighbors[row][voting]
    fellows = named[signals.neighbors[voters]] == named[voters, None]
    usual = signals.similarities[voters][fellows]
    return bool(len(usual) and signals.similarities[row][voting].mean() >= _MIN_LIKENESS * usual.mean())
