"""Telling a tie, which a learner may break as it likes, from a bug.

A learner gives only labels. So the relation is tried again on data in which the tie is gone, and a bug would not be.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd

from failrank.evaluation.learners.learner import Split, numbers_of
from failrank.evaluation.learners.relations import ANY, Change, Source, permute_labels, permute_rows
from failrank.records import Ints, Mask

# In standard deviations: far above single precision's rounding, and far below any real difference.
_NOISE = 1e-4
_NOISY_TRIES = 3
# Noise that moves more predictions than this share has changed the problem, as it does for categories.
_MOST_MOVED = 0.4
_COPIES = (6, 11)
_LINE_POINTS = 101
_PAIRS_TRIED = 4


def tied_rows(source: Source, change: Change, suspects: Mask, after: Ints) -> Mask:
    """Those of the suspects whose change is put down to a tie. `after` are the follow-up's predictions."""
    left = suspects.copy()
    with suppress(Exception):  # A learner that refuses the altered data has shown no tie.
        for attempt in range(_NOISY_TRIES):
            if left.any():
                left &= _persist_in_noise(source, change, np.random.default_rng([source.seed, attempt, 1]))
    with suppress(Exception):
        if left.any() and change is permute_labels and _label_order_only_breaks_ties(source, left, after):
            return suspects
        if left.any() and change is permute_rows and _row_order_only_breaks_ties(source, left, after):
            return suspects
    return suspects & ~left


def _retried(source: Source, change: Change, split: Split) -> tuple[Ints, Mask]:
    """The predictions on other data, and those of them that break the relation."""
    predicted = source.learner.predict(split)
    follow_up = change(replace(source, split=split, predicted=predicted))
    assert follow_up
    return predicted, (follow_up.expected != ANY) & (follow_up.predict(source.learner) != follow_up.expected)


def _persist_in_noise(source: Source, change: Change, random: np.random.Generator) -> Mask:
    """Noise parts equal distances and scores. It only adds, so that counts stay positive."""
    sizes = _NOISE * numbers_of(source.split.train).std().fillna(0).to_numpy()
    noisy = source.split.with_numbers(lambda numbers: numbers + sizes * random.random(numbers.shape))
    predicted, broken = _retried(source, change, noisy)
    return np.asarray(broken | ((predicted != source.predicted).mean() > _MOST_MOVED))


def _pairs(rows: Mask, one: Ints, other: Ints) -> list[tuple[int, int, int]]:
    """For a few pairs of classes between which a prediction moved: the two, and a row where it did."""
    first_rows = {(min(one[row], other[row]), max(one[row], other[row])): row for row in np.flatnonzero(rows)[::-1]}
    return [(int(a), int(b), int(row)) for (a, b), row in first_rows.items()][:_PAIRS_TRIED]


def _row_order_only_breaks_ties(source: Source, rows: Mask, after: Ints) -> bool:
    """An odd number of votes can tie only with a third class, so the same two orders are tried without the others."""
    splits = (source.split, permute_rows(source).split)
    for a, b, _ in _pairs(rows, source.predicted, after):
        one, other = (source.learner.predict(s.with_rows(np.flatnonzero(np.isin(s.codes, (a, b))))) for s in splits)
        if (one != other).any():
            return False
    return True


def _label_order_only_breaks_ties(source: Source, rows: Mask, after: Ints) -> bool:
    """Equal votes part once each row stands several times, but a score that favours a class still does.

    That also hides a class that gets a spare vote, which a race won by one vote then shows.
    """
    random = source.random()
    count = len(source.split.codes)
    left = rows.copy()
    for _ in range(2):
        if left.any():
            repeated = source.split.with_rows(np.repeat(np.arange(count), random.integers(*_COPIES, count)))
            left &= _retried(source, permute_labels, repeated)[1]
    if left.any():
        return False
    renamed = permute_labels(replace(source, predicted=np.arange(source.learner.classes))).expected
    a, b, row = _pairs(rows, source.predicted, np.argsort(renamed)[after])[0]
    # A bug most often singles out the first class or the last.
    races = (_close_race(source, row, *pair) for pair in permutations({a, b, 0, len(renamed) - 1}, 2))
    return not any(_retried(source, permute_labels, race)[1].any() for race in races)


def _close_race(source: Source, row: int, leader: int, second: int) -> Split:
    """Rows on a line away from a test row. Among any number of the nearest, `leader` is ahead by one or two."""
    codes = np.array([leader, *[leader, second] * (_LINE_POINTS // 2)])
    codes = np.append(codes, np.repeat(np.setdiff1d(np.arange(source.learner.classes), (leader, second)), 2))
    test = source.split.test.iloc[[row]]
    step = numbers_of(source.split.train).std().fillna(0).to_numpy() / _LINE_POINTS
    line = Split(pd.concat([test] * len(codes), ignore_index=True), codes, test)
    return replace(line.with_numbers(lambda rows: rows + np.outer(1 + np.arange(len(rows)), step)), test=test)
