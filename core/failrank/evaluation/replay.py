"""Simulated labeling. The truth stays here: a selector learns it only for the items that it picked."""

import numpy as np

from failrank.ranking.ranker import Ranker
from failrank.records import Answers, Ints, Mask


def replay(ranker: Ranker, truth: Ints, budget: int, batch: int) -> Ints:
    """Label the top `batch` and re-rank, from no labels until `budget` is spent. Returns the rows in order."""
    answers = Answers.none(len(truth))
    picked: list[int] = []
    while len(picked) < min(budget, len(truth)):
        rows = ranker.rank(answers, min(batch, budget - len(picked))).rows
        picked += rows.tolist()
        answers = answers.changed(rows, truth[rows], len(picked))
    return np.array(picked, dtype=np.int64)


def atrc(wrong_in_order: Mask) -> float:
    """The mean, over budgets from one to all failures, of the share of the budget that fails, in percent."""
    failures = int(wrong_in_order.sum())
    if failures == 0:
        return float("nan")
    return float(100 * np.mean(np.cumsum(wrong_in_order[:failures]) / np.arange(1, failures + 1)))
