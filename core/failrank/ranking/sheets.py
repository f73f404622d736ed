"""This module chooses sheets: images under one suggested class, of which as few as possible do not belong.

docs/methods/finishing.md has the method, and what its constants were chosen on.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from failrank.ranking.evidence import gather_evidence
from failrank.ranking.selector import Signals
from failrank.ranking.true_class import Suggestions
from failrank.records import NO_PREDICTION, UNANSWERED, Floats, Ints, Mask, is_verdict, row_chunks

# In actions, of which a sheet takes one: the tile is marked, and then answered on a card.
WRONG_TILE_COST = 2
# A label's vote is 1 up to the mean similarity of an image's five nearest, and falls by e with each such step below.
VOTE_WIDTH = 0.05
# The vote of the belief itself.
BELIEF_VOTE = 0.03
# What was fitted to the labels speaks for a class once they have tested it so often, or have met this share of all.
TESTS_FOR_TRUST = 72
SHARE_FOR_TRUST = 0.95
# A sheet is cut down to a few typical tiles if that holds back this many untested ones, weighted by the model's doubt.
RISK_FOR_A_TRIAL = 1.5
COVERING_VOTE = 0.3
# The class with most labels loses this share of its promise, so that classes take turns.
TURNS = 0.05
_IF_REPEATED = 0.5
_NO_RISK = 0.02
_LEAST_RELEVANCE = 0.3
_NEAREST = 5
# The beliefs about the whole pool are read again once this share of the labels is new.
GROWTH = 0.1
GROWTH_IF_LARGE = 0.5
# Only about so many images are weighed for one sheet.
_SHORTLIST = 20_000

# It returns every item's likeliest class, by the present labels if it is given True, and else by none.
Believer = Callable[[bool], Suggestions]


@dataclass(frozen=True)
class SheetRows:
    code: int  # the suggested class
    rows: Ints  # the surest first
    predicted: int | None  # on a hunting sheet, what the model says of every row
    is_trial: bool  # More like these are held back until they have their labels.


@dataclass(frozen=True)
class _Beliefs:
    """Each item's likeliest class before its neighbours' labels are counted."""

    labels: Ints  # that they rest on
    codes: Ints
    chances: Floats
    trusted: Mask  # where the class has been tested enough to need neither votes nor trials

    @cached_property
    def surest_first(self) -> Ints:
        return np.argsort(-self.chances, kind="stable")


class SheetChooser:
    """`predicted` is None where there is no model. It is never handed the truth of an unlabeled item."""

    def __init__(self, signals: Signals, predicted: Ints | None, believe: Believer) -> None:
        self._signals = signals
        self._predicted = predicted
        self._believe = believe
        self._classes = signals.probs.shape[1]
        self._beliefs: _Beliefs | None = None

    def choose(
        self, labels: Ints, among: Mask, size: int, hunting: bool = False, before: int | None = None
    ) -> SheetRows | None:
        """Return the sheet that promises most labels for each action, or None if no item of `among` has a suggestion.

        A hunting sheet has only items with one prediction, which is not the suggested class. The class `before`
        waits for its next turn, unless all others promise far less.
        """
        if not among.any():
            return None
        labels = np.where(is_verdict(labels), labels, UNANSWERED)
        beliefs = self._current(labels)
        counts = np.bincount(labels[labels >= 0], minlength=self._classes)
        turns = 1 - TURNS * counts / max(counts.max(initial=0), 1)
        turns[np.arange(self._classes) == before] *= _IF_REPEATED
        for rows in self._shortlists(beliefs, among, hunting):
            codes, doubts, untested = self._weighed(beliefs, labels, rows)
            said = self._said(rows, hunting)
            kept = np.flatnonzero((codes >= 0) & (codes != said))
            if len(kept):
                best = kept[_best_group(self._groups(codes[kept], said[kept]), doubts[kept], size, turns[codes[kept]])]
                code = int(codes[best[0]])
                tiles = self._cut_to_trial(rows[best], code, untested[best])
                return SheetRows(code, tiles, int(said[best[0]]) if hunting else None, len(tiles) < len(best))
        return None

    def _said(self, rows: Ints, hunting: bool) -> Ints:
        return self._predicted[rows] if hunting and self._predicted is not None else np.full(len(rows), NO_PREDICTION)

    def _groups(self, codes: Ints, said: Ints) -> Ints:
        return np.asarray((said.astype(np.int64) - NO_PREDICTION) * self._classes + codes)

    @cached_property
    def _untaught(self) -> Suggestions:
        return self._believe(False)

    @cached_property
    def _has_telling_neighbors(self) -> bool:
        """Embeddings that do not foretell the model's predictions are noise, and their neighbours get no vote."""
        return self._predicted is None or bool(gather_evidence(self._signals)["relevance"][0] >= _LEAST_RELEVANCE)

    def _current(self, labels: Ints) -> _Beliefs:
        if (known := self._beliefs) is not None:
            growth = GROWTH_IF_LARGE if self._signals.is_large else GROWTH
            changed = labels != known.labels
            # Without a model, only a fit can suggest a class that has just got its first label.
            is_met = self._predicted is not None or np.isin(labels[changed], known.labels).all()
            if is_met and np.count_nonzero(changed) <= growth * np.count_nonzero(known.labels != UNANSWERED):
                return known
        self._beliefs = self._read_beliefs(labels)
        return self._beliefs

    def _read_beliefs(self, labels: Ints) -> _Beliefs:
        """A fit to sheets' labels lets the classes that they have met swallow their look-alikes, so it must wait."""
        first = self._believe(True) if self._predicted is None else self._untaught
        codes = first.codes[:, 0]
        known = codes >= 0
        labeled = labels != UNANSWERED
        is_met = np.bincount(labels[labels >= 0], minlength=self._classes) > 0
        tests = np.bincount(codes[known & labeled], minlength=self._classes)
        trusted = known.copy()
        if self._predicted is None:
            trusted[known] = (tests[codes[known]] >= TESTS_FOR_TRUST) & (is_met.mean() >= SHARE_FOR_TRUST)
        elif known.any() and is_met[codes[known]].mean() < SHARE_FOR_TRUST:
            trusted[known] = tests[codes[known]] >= TESTS_FOR_TRUST
        taught = self._believe(True) if self._predicted is not None and trusted.any() else first
        chances = np.nan_to_num(np.where(trusted, taught.chances[:, 0], first.chances[:, 0]))
        return _Beliefs(labels, np.where(trusted, taught.codes[:, 0], codes), chances, trusted)

    def _shortlists(self, beliefs: _Beliefs, among: Mask, hunting: bool) -> Iterator[Ints]:
        """In a large pool the surest come first, and all the others only if those make no sheet."""
        if hunting and self._predicted is None:
            return
        if self._predicted is not None:
            among = among & (self._predicted != NO_PREDICTION)
        if np.count_nonzero(among) > _SHORTLIST:
            likely = among & (beliefs.codes >= 0)
            if hunting:
                likely &= beliefs.codes != self._predicted
            order = beliefs.surest_first
            yield order[likely[order]][:_SHORTLIST]
        yield np.flatnonzero(among)

    def _weighed(self, beliefs: _Beliefs, labels: Ints, rows: Ints) -> tuple[Ints, Floats, Floats]:
        """Return each row's class and doubt once its labeled neighbours have voted, and how untested it still is."""
        codes = beliefs.codes[rows]
        chances = beliefs.chances[rows].astype(np.float64)
        young = np.flatnonzero(~beliefs.trusted[rows] & self._has_telling_neighbors)
        untested = np.zeros(len(rows))
        untested[young] = 1
        reached = young[(labels[self._signals.neighbors[rows[young]]] != UNANSWERED).any(axis=1)]
        for part in (reached[chunk] for chunk in row_chunks(len(reached), self._classes)):
            neighbors = self._signals.neighbors[rows[part]]
            voters = labels[neighbors]
            votes = self._votes(rows[part], self._signals.similarities[rows[part]]) * (voters != UNANSWERED)
            total = BELIEF_VOTE + votes.sum(axis=1)
            votes /= total[:, None]
            # A label passes on only what was news in it, so one that was expected takes no image from another class.
            options = np.column_stack([codes[part], voters, beliefs.codes[neighbors]])
            weights = np.column_stack([chances[part], votes, -votes * beliefs.chances[neighbors]]) * (options >= 0)
            cells = np.arange(len(part))[:, None] * self._classes + np.maximum(options, 0)
            tally = np.bincount(cells.ravel(), weights.ravel(), len(part) * self._classes).reshape(len(part), -1)
            codes[part] = np.where(tally.max(axis=1) > 0, tally.argmax(axis=1), codes[part])
            chances[part] = tally.max(axis=1).clip(0, 1)
            untested[part] = BELIEF_VOTE / total
        # Squared odds make fuller sheets: a tile that is left out now would need another sheet later.
        return codes, (1 - chances) ** 2 / (chances**2 + (1 - chances) ** 2), untested

    def _votes(self, rows: Ints, similarities: Floats) -> Floats:
        """Return the weights, at most 1, that others have for these rows, given their similarities, (rows, others)."""
        near = self._signals.similarities[rows, :_NEAREST].mean(axis=1, keepdims=True)
        return np.asarray(np.exp(np.minimum(similarities - near, 0) / VOTE_WIDTH))

    def _cut_to_trial(self, rows: Ints, code: int, untested: Floats) -> Ints:
        """Look-alikes are right or wrong together, so a few of them are tried before all are risked."""
        if len(rows) <= RISK_FOR_A_TRIAL:
            return rows
        signals = self._signals
        risks = untested
        if self._predicted is not None:
            around = np.column_stack([rows, signals.neighbors[rows, :_NEAREST]])
            risks = untested * (1 - signals.probs[around, code].mean(axis=1))
        covers = self._votes(rows, signals.context[rows] @ signals.context[rows].T) >= COVERING_VOTE
        covers &= (signals.neighbors[rows][:, :, None] == rows).any(axis=1)
        np.fill_diagonal(covers, True)
        waiting = risks > _NO_RISK
        held_back = waiting.copy()
        while waiting.any():
            typical = ((risks * waiting) @ covers).argmax()
            held_back[typical] = False
            waiting &= ~covers[:, typical]
        return rows[~held_back] if risks[held_back].sum() > RISK_FOR_A_TRIAL else rows


def _best_group(groups: Ints, doubts: Floats, size: int, weights: Floats) -> Ints:
    """Return the places of the surest items of one group, as many as give most labels for each expected action."""
    order = np.lexsort((doubts, groups))
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    firsts = np.repeat(starts, np.diff(starts, append=len(order)))
    counts = np.arange(len(order)) - firsts + 1
    totals = np.concatenate([[0], np.cumsum(np.where(counts <= size, doubts[order], 0))])
    rates = np.where(counts <= size, counts / (1 + WRONG_TILE_COST * (totals[1:] - totals[firsts])), 0)
    last = (rates * weights[order]).argmax()
    return order[firsts[last] : last + 1]
