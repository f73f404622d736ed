"""A selector kept current as answers arrive. The app, the API and the benchmarks all rank through it."""

import threading
from concurrent import futures
from dataclasses import dataclass
from typing import Any

import numpy as np

from failrank.ranking.selector import Selector, top_rows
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
        self._answered: Mask = np.zeros(len(self._fitted_on), dtype=bool)
        self._answered_duplicates: Ints = np.zeros(len(self._fitted_on), dtype=np.int64)

    def rank(self, answers: Answers, n: int, among: Mask | None = None, background: bool = False) -> Ranking:
        """The top `n` open items. With `background`, training that is due runs on a thread and is not awaited."""
        labels = np.where(is_verdict(answers.codes), answers.codes, UNANSWERED)
        due = self._labels_to_fit(labels, answers.actions)
        if background:
            self._refit_in_background(due)
        elif not np.array_equal(due, self._fitted_on):
            self._fit, self._fitted_on = self._selector.fit(due), due
        scores = self._selector.scores(labels, self._fit)
        rows, scores = self._queue(scores, answers, n, np.ones(len(scores), dtype=bool) if among is None else among)
        return Ranking(rows, scores, np.array_equal(due, self._fitted_on))

    def _queue(self, scores: Floats, answers: Answers, n: int, among: Mask) -> tuple[Ints, Floats]:
        """The selector's picks, then near-duplicates that were held back, then skips in the order skipped."""
        unanswered = (answers.codes == UNANSWERED) & among
        held_back = np.zeros_like(unanswered)
        if self._selector.folds_duplicates:
            held_back = self._has_answered_duplicate(answers.codes != UNANSWERED)
            held_back |= self._selector.signals.duplicates.repeats(scores, unanswered & ~held_back, n)
        picks, scores = self._selector.pick(scores, np.flatnonzero(unanswered & ~held_back), n)
        duplicates = top_rows(scores, np.flatnonzero(unanswered & held_back), n - len(picks))
        skipped = np.flatnonzero((answers.codes == SKIPPED) & among)
        skipped = skipped[np.argsort(answers.actions[skipped], kind="stable")]
        return np.concatenate([picks, duplicates, skipped])[:n], scores

    def _has_answered_duplicate(self, answered: Mask) -> Mask:
        counts = self._selector.signals.duplicates.counts
        self._answered_duplicates += counts(answered & ~self._answered) - counts(self._answered & ~answered)
        self._answered = answered
        return self._answered_duplicates > 0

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
