"""How far to believe the machine's doubts, and what they say of each class."""

from collections.abc import Sequence

import numpy as np
import scipy

from failrank.finish_records import Batch, Beliefs
from failrank.records import UNANSWERED, Floats, Ints, Mask

_SUREST = 1e-6
# The fit is pulled toward its start: the shift, the scale, and the log of the floor.
_PULL = np.array([2.0, 30.0, 1.5])
_MAX_ANSWERS = 20_000
# The machine keeps learning, so an answer's weight halves when this share of all that were asked for has followed it.
_HALF_LIFE = 0.4
# At first, even the surest guesses are believed to be wrong at this share of the allowed rate.
_FLOOR = 0.15
_MAX_FLOOR = 0.2
# Learning lowers the log odds by up to this much. It only goes into the forecast.
_LEARNING = 2.0
# A class is at risk if this many times the pool's allowed share of it is expected to be wrong, and this many images.
_RISK_FACTOR = 5
_RISK_IMAGES = 1.5
# Rows are asked for until a class is this far below that, or it would be at risk again after the next fit.
_RISK_MARGIN = 0.75


def _log_odds(doubts: Floats) -> Floats:
    doubts = np.clip(doubts.astype(np.float64), _SUREST, 1 - _SUREST)
    return np.asarray(np.log(doubts / (1 - doubts)))


def _chance(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def calibrated(doubts: Floats, batches: Sequence[Batch], codes: Ints, accuracy: float) -> Floats:
    """Fit a shift and a scale of the log odds, and a floor, to how the guesses fared that came before their answers."""
    start = np.array([0, 1, np.log(max(_FLOOR * (1 - accuracy), _SUREST))])
    fit = start
    if batches:
        answers = np.concatenate([codes[batch.rows] for batch in batches])
        guesses = np.concatenate([batch.guesses for batch in batches])
        known = np.flatnonzero((answers != UNANSWERED) & (guesses >= 0))[-_MAX_ANSWERS:]
        wrong = (answers != guesses)[known]
        log_odds = _log_odds(np.concatenate([batch.doubts for batch in batches])[known])
        weights = 0.5 ** (np.linspace(1, 0, len(known)) / _HALF_LIFE)

        def loss_and_gradient(fit: Floats) -> tuple[float, Floats]:
            floor = np.exp(fit[2])
            above = _chance(fit[0] + fit[1] * log_odds)
            chances = np.clip(floor + (1 - floor) * above, 1e-12, 1 - 1e-12)
            by_chance = weights * np.where(wrong, -1 / chances, 1 / (1 - chances))
            by_shift = by_chance * (1 - floor) * above * (1 - above)
            gradient = np.array([by_shift.sum(), by_shift @ log_odds, floor * by_chance @ (1 - above)])
            loss = _PULL @ (fit - start) ** 2 / 2 - weights @ np.log(np.where(wrong, chances, 1 - chances))
            return float(loss), gradient + _PULL * (fit - start)

        bounds = [(None, None), (0.05, None), (None, np.log(_MAX_FLOOR))]
        fit = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    floor = np.exp(fit[2])
    return np.asarray(floor + (1 - floor) * _chance(fit[0] + fit[1] * _log_odds(doubts)))


def neighbor_agreement(guesses: Ints, neighbors: Ints) -> float:
    """How often a row has its nearest neighbour's guess: from 0, as often as by chance, to 1."""
    pairs = np.column_stack([guesses, guesses[neighbors[:, :1]]])
    pairs = pairs[(pairs >= 0).all(axis=1)]
    if pairs.size < 2:
        return 0.0
    by_chance = float(np.sum((np.bincount(pairs[:, 0]) / len(pairs)) ** 2))
    return max(float(np.mean(pairs[:, 0] == pairs[:, -1])) - by_chance, 0) / max(1 - by_chance, _SUREST)


def after_learning(doubts: Floats, learning: float) -> Floats:
    """The doubts as they are expected to be later. `learning` is 1 where the labels to come will teach the most."""
    lowered = _chance(_log_odds(doubts) - _LEARNING * learning)
    return np.asarray(np.clip(lowered, doubts.min(initial=1), doubts))


def expected_errors(beliefs: Beliefs, unlabeled: Mask, classes: int) -> tuple[Floats, Floats]:
    """For each class, the unlabeled rows that are expected to get it wrongly, and to miss it."""
    given, missed = (unlabeled & (codes >= 0) for codes in (beliefs.guesses, beliefs.rivals))
    return (
        np.bincount(beliefs.guesses[given], beliefs.doubts[given], classes).astype(np.float64),
        np.bincount(beliefs.rivals[missed], beliefs.doubts[missed], classes).astype(np.float64),
    )


def tolerated_errors(codes: Ints, guesses: Ints, unlabeled: Mask, classes: int, accuracy: float) -> Floats:
    """For each class, the expected errors of either kind above which it is at risk."""
    labels = np.where(unlabeled, guesses, codes)
    sizes = np.bincount(labels[labels >= 0], minlength=classes)
    return np.asarray(np.maximum(_RISK_FACTOR * (1 - accuracy) * sizes, _RISK_IMAGES))


def rows_for_classes(beliefs: Beliefs, unlabeled: Mask, tolerated: Floats) -> Mask:
    """The most doubtful rows of the classes that may be at risk, as many as it takes to make those safe."""
    # The expected count that is two standard deviations below the tolerated one. A small class gains the most by it.
    tolerated = (np.sqrt(1 + tolerated) - 1) ** 2
    needed = np.zeros(len(unlabeled), dtype=bool)
    errors = expected_errors(beliefs, unlabeled, len(tolerated))
    for codes, expected in zip((beliefs.guesses, beliefs.rivals), errors, strict=True):
        for code in np.flatnonzero(expected > tolerated):
            rows = np.flatnonzero(unlabeled & (codes == code))
            rows = rows[np.argsort(beliefs.doubts[rows], kind="stable")]
            needed[rows[np.cumsum(beliefs.doubts[rows]) > _RISK_MARGIN * tolerated[code]]] = True
    return needed
