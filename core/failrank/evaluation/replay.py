"""Simulated labeling. The truth stays here: a selector learns it only for the items that it picked."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from failrank.ranking.ranker import Ranker
from failrank.records import Answers, Floats, Ints, is_verdict


@dataclass(frozen=True)
class Replay:
    order: Ints  # the rows in the order that they were labeled, then the rest as finally ranked
    scores: Floats  # for each of those, its score when it was offered, or else at the end


def replay(
    ranker: Ranker,
    truth: Ints,
    budget: int,
    batch: int,
    given: Ints | None = None,
    report: Callable[[int], None] | None = None,
) -> Replay:
    """Label the top `batch` and re-rank until `budget` is spent, starting from labels for the rows in `given`.

    Only items that have a truth are offered.
    """
    known = is_verdict(truth)
    answers = Answers.none(len(truth))
    if given is not None:
        answers = answers.changed(given, truth[given], 1)
    order = []
    scores = []
    spent = 0
    while spent < budget:
        ranking = ranker.rank(answers, min(batch, budget - spent), known)
        if len(ranking.rows) == 0:
            break
        order.append(ranking.rows)
        scores.append(ranking.scores[ranking.rows])
        spent += len(ranking.rows)
        answers = answers.changed(ranking.rows, truth[ranking.rows], 1 + spent)
        if report:
            report(spent)
    rest = ranker.rank(answers, len(truth), known)
    return Replay(np.concatenate([*order, rest.rows]), np.concatenate([*scores, rest.scores[rest.rows]]))
