"""How well an order of items brings the model's failures to the front. A measure that is undefined is NaN."""

import numpy as np

from failrank.records import Floats, Ints, Mask
from failrank.results import Band

_UNDEFINED = float("nan")


def trc(wrong_in_order: Mask, budget: int) -> float:
    """Failures among the first `budget` items, in percent of the most that they could hold."""
    possible = min(budget, int(wrong_in_order.sum()))
    return 100 * int(wrong_in_order[:budget].sum()) / possible if possible else _UNDEFINED


def atrc(wrong_in_order: Mask) -> float:
    """The mean TRC over budgets from one to all failures."""
    failures = int(wrong_in_order.sum())
    if failures == 0:
        return _UNDEFINED
    return float(100 * np.mean(np.cumsum(wrong_in_order[:failures]) / np.arange(1, failures + 1)))


def apfd(wrong_in_order: Mask) -> float:
    """The average percentage of faults detected, with each failure as one fault. A random order gets 50."""
    places = np.flatnonzero(wrong_in_order) + 1
    return float(100 * (1 - (places.mean() - 0.5) / len(wrong_in_order))) if len(places) else _UNDEFINED


def kendall_tau(scores: Floats, wrong: Mask) -> float:
    """Kendall's tau-b between score and failure."""
    from scipy.stats import kendalltau  # Slow to import.

    return float(kendalltau(scores, wrong).statistic) if len(scores) > 1 else _UNDEFINED


def distinct_confusions(truth: Ints, predicted: Ints) -> int:
    """How many different (true, predicted) pairs the failures among these items have."""
    return len({pair for pair in zip(truth.tolist(), predicted.tolist(), strict=True) if pair[0] != pair[1]})


def calibration_error(chances: Floats, wrong: Mask) -> float:
    """The mean gap, in points, between stated chance and failure rate over ten bins of equal width."""
    bins = np.minimum((10 * chances).astype(np.int64), 9)
    return float(100 * np.abs(np.bincount(bins, chances - wrong)).sum() / len(chances))


def band(runs: Floats) -> Band:
    """The mean, lowest and highest curve of several runs, from (runs, points)."""
    return {"mean": runs.mean(axis=0).tolist(), "low": runs.min(axis=0).tolist(), "high": runs.max(axis=0).tolist()}
