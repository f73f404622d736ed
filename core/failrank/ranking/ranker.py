"""A selector kept current as answers arrive. The app, the API and the benchmarks all rank through it."""

import threading
from concurrent import futures
from dataclasses import dataclass
from typing import Any

import numpy as np

from failrank.ranking.selector import Selector
from failrank.records import SKIPPED, UNANSWERED, Answers, Floats, Ints, Mask, is_verdict

# A page that has just opened gives the first fit this long, so that its first image is well chosen.
_FIRST_FIT_SECONDS = 1.0


@dataclass(frozen=True)
class Ranking:
    rows: Ints  # the best open items, best first
    scores: Floats  # (N,)
    settled: bool  # False while a background fit may still change it


class Ranker:
    def __init__(self, selector: Selector[Any]) -> None:
        self._selector = selector
        self._fitted_on: Ints = np.full(len(selector.signals.probs), UNANSWERED, dtype=np.int32)
        self._fit = selector.fit(self._fitted_on)
        self._pending: tuple[Ints, futures.Future[Any]] | None = None
        self._patience = _FIRST_FIT_SECONDS

    def rank(self, answers: Answers, n: int, among: Mask | None = None, background: bool = False) -> Ranking:
        """The top `n` open items. With `background`, training that is due runs on a thread and is not awaited."""
        labels = np.where(is_verdict(answers.codes), answers.codes, UNANSWERED)
        due = self._labels_to_fit(labels, answers.actions)
        if background:
            self._refit_in_background(due)
        elif not np.array_equal(due, self._fitted_on):
            self._fit, self._fitted_on = self._selector.fit(due), due
        scores = self._selector.scores(labels, self._fit)
        return Ranking(_best_open_rows(scores, answers, n, among), scores, np.array_equal(due, self._fitted_on))

    def _labels_to_fit(self, labels: Ints, actions: Ints) -> Ints:
        """The labels up to the last action that grew their number enough for a refit.

        This follows from the stored labels alone, so reopening a project or undoing gives the same queue again.
        """
        growth = self._selector.refit_growth
        if growth is None:
            return self._fitted_on
        ids, sizes = np.unique(actions[labels != UNANSWERED], return_counts=True)
        totals = np.cumsum(sizes)
        last_action, position = -1, 0
        while position < len(totals):
            last_action = ids[position]
            position = int(np.searchsorted(totals, totals[position] * (1 + growth), side="right"))
        return np.where(actions <= last_action, labels, UNANSWERED)

    def _refit_in_background(self, due: Ints) -> None:
        self._adopt_finished_fit()
        if self._pending is None and not np.array_equal(due, self._fitted_on):
            future: futures.Future[Any] = futures.Future()
            self._pending = (due, future)
            # A daemon, unlike an executor's thread, does not hold up a server that is stopping.
            threading.Thread(target=self._fit_into, args=self._pending, daemon=True).start()
            futures.wait([future], timeout=self._patience)
            self._adopt_finished_fit()
        self._patience = 0

    def _fit_into(self, labels: Ints, future: futures.Future[Any]) -> None:
        try:
            future.set_result(self._selector.fit(labels))
        except Exception as error:
            future.set_exception(error)

    def _adopt_finished_fit(self) -> None:
        if self._pending is not None and self._pending[1].done():
            (labels, future), self._pending = self._pending, None
            self._fit, self._fitted_on = future.result(), labels


def top_rows(scores: Floats, rows: Ints, n: int) -> Ints:
    """The `n` of `rows` with the highest scores, best first. Ties keep the order of `rows`."""
    if 0 < n < len(rows):
        rows = rows[scores[rows] >= np.partition(scores[rows], -n)[-n]]
    return rows[np.argsort(-scores[rows], kind="stable")[:n]]


def _best_open_rows(scores: Floats, answers: Answers, n: int, among: Mask | None) -> Ints:
    """Unanswered items by score, then skipped ones in the order that they were skipped."""
    allowed = True if among is None else among
    best = top_rows(scores, np.flatnonzero((answers.codes == UNANSWERED) & allowed), n)
    skipped = np.flatnonzero((answers.codes == SKIPPED) & allowed)
    return np.concatenate([best, skipped[np.argsort(answers.actions[skipped], kind="stable")]])[:n]
