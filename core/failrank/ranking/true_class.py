"""The default selector, `failrank`, predicts each item's true class and scores its doubt of the model's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from failrank.ranking.blind_spots import BlindSpots
from failrank.ranking.evidence import Evidence, Rows
from failrank.ranking.kinds import Kinds
from failrank.ranking.new_classes import NewClasses
from failrank.ranking.selector import Arrangement, Options, Selector, Signals
from failrank.ranking.softmax_fit import Examples, fit_softmax, log_softmax
from failrank.records import NONE_OF_THESE, UNANSWERED, Floats, Ints, Mask, Reason, row_chunks

# For the labels two hops away, and one.
VOTE_WEIGHTS = np.array([0.0, 0.3])
FAR_SMOOTHING = 0.1
NEAR_SMOOTHING = 0.2
# The terms overlap, so their sum starts out too sure. The correction halves once this many labels weigh them.
OVERLAP = 0.6
CALIBRATING_LABELS = 50
GROWTH = 0.02
GROWTH_IF_LARGE = 0.1
_MAX_LOG_ODDS = 200


@dataclass(frozen=True)
class TrueClassFit:
    labels: Ints  # the labels that it learned from
    weights: Floats  # of the evidence's four terms, then of the next two
    far_votes: sparse.csr_array  # (N, C + 1), as `_lift` gives them
    near_votes: sparse.csr_array
    linear: Floats  # (D + 1, C + 1)
    sureness: float  # multiplies the log odds of failure
    scores: Floats  # the whole pool under those labels
    kinds: Kinds | None = None


@dataclass(frozen=True)
class Suggestions:
    """These are the machine's guesses at some items' true classes, likeliest first. They are never labels."""

    codes: Ints  # (rows, count)
    chances: Floats  # of each of `codes`, against the other classes and "none of these"

    @classmethod
    def likeliest(cls, beliefs: Floats, count: int) -> "Suggestions":
        """Return the `count` highest columns of each row of `beliefs`."""
        best = np.argpartition(-beliefs, count - 1, axis=1)[:, :count]
        order = np.argsort(-np.take_along_axis(beliefs, best, axis=1), axis=1, kind="stable")
        codes = np.take_along_axis(best, order, axis=1)
        return cls(codes, np.take_along_axis(beliefs, codes, axis=1))


class FailRank(Selector[TrueClassFit]):
    """The score is the chance that an item's true class is not the one that the model predicts.

    A softmax over the C classes and "none of these" predicts the true class. It sums the weighted logs of six terms:
    the item's own probabilities, their average over one hop and over three in the graph of neighbours, a Gaussian
    cluster for each class, and the labels one hop and two hops away. A linear term in the context is added. The first
    four terms need no label, so a prediction that its neighbours contradict is suspect at once.

    The labels fit the weights and the linear term, again once they have grown by 2%, or by 10% in a large pool. The
    queue offers one item of each group of near-duplicates, and holds the others back. It probes regions that look safe,
    follows up where one fails, and prefers kinds of failure that the labels have seldom shown. The method is this
    project's own, and docs/methods/ranking.md has its details.

    It needs the probabilities, (N, C), and the context, (N, D), with its neighbours. It has no options. The scores,
    (N,), run from 0 to 1.
    """

    name = "failrank"
    summary = "The chance that the model is wrong, from look-alike images and your labels"
    needs = ("probabilities", "embeddings")
    folds_duplicates = True

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self.refit_growth = GROWTH_IF_LARGE if signals.is_large else GROWTH
        self._width = signals.probs.shape[1] + 1
        self._evidence = evidence = Evidence(signals)
        self._graph = evidence.graph
        self._start = np.concatenate([evidence.weights, evidence.trust * VOTE_WEIGHTS])
        self._new_classes = NewClasses(signals, self._graph) if signals.lacking else None
        self._latest: tuple[TrueClassFit, Ints, Floats] | None = None

    @cached_property
    def _cold(self) -> TrueClassFit:
        return self._score_pool(self._learn(np.full(len(self.signals.probs), UNANSWERED, dtype=np.int32)))

    @cached_property
    def _blind_spots(self) -> BlindSpots:
        return BlindSpots(self.signals, self._cold.scores, self._evidence.relevance)

    def fit(self, labels: Ints) -> TrueClassFit:
        if not np.any(labels != UNANSWERED):
            return self._cold
        return self._score_pool(self._learn(labels))

    def scores(self, labels: Ints, fit: TrueClassFit) -> Floats:
        scores = self._blind_spots.raised(labels, self._rescore(labels, fit))
        return self._new_classes.raised(labels, scores) if self._new_classes else scores

    def arrange(self, labels: Ints, fit: TrueClassFit, scores: Floats, among: Mask, n: int) -> Arrangement:
        assert fit.kinds is not None
        priorities = fit.kinds.priorities(labels, scores)
        if self._new_classes:
            priorities = self._new_classes.put_first(labels, priorities)
        return Arrangement(priorities, self._blind_spots.placed(labels, among, n))

    def reasons(self, labels: Ints, rows: Ints) -> dict[int, Reason]:
        return dict.fromkeys(rows[self._blind_spots.is_blind(labels, rows)].tolist(), Reason.BLIND_SPOT)

    def _score_pool(self, fit: TrueClassFit) -> TrueClassFit:
        rivals = np.empty(len(fit.labels), dtype=np.int64)
        for rows in self._chunks(len(rivals)):
            fit.scores[rows], rivals[rows] = self._doubt(fit, rows, fit.near_votes[rows])
        return replace(fit, kinds=Kinds.of(self.signals.predicted, rivals, self._width))

    def _rescore(self, labels: Ints, fit: TrueClassFit) -> Floats:
        """Only items that link to a label changed since the fit, or the last call, are scored again."""
        latest = self._latest
        known, scores = latest[1:] if latest and latest[0] is fit else (fit.labels, fit.scores)
        touched = np.unique(self._graph.links[np.flatnonzero(labels != known)].indices)
        scores = scores.copy()
        for rows in (touched[part] for part in self._chunks(len(touched))):
            scores[rows] = self._doubt(fit, rows, self._near_votes(labels, rows))[0]
        # Not in a small pool, where a queue is then the same to the last bit however its labels came.
        if self.signals.is_large:
            self._latest = (fit, labels.copy(), scores)
        return scores

    def _near_votes(self, labels: Ints, rows: Ints) -> sparse.csr_array:
        """Unlike a fit's, these count the labels that have come since."""
        links = self._graph.links[rows].tocoo()
        voting = labels[links.col] != UNANSWERED
        votes = self._tally(links.data[voting], links.row[voting], labels[links.col[voting]], len(rows))
        return self._lift(votes, NEAR_SMOOTHING)

    def suggest(self, labels: Ints, fit: TrueClassFit, rows: Ints, count: int) -> Suggestions:
        """Return the rows' `count` likeliest true classes. The work grows with the rows, and not with the pool."""
        count = min(count, self._width - 1)
        found = Suggestions(np.empty((len(rows), count), np.int64), np.empty((len(rows), count), np.float32))
        for part in self._chunks(len(rows)):
            logits = self._logits(fit, rows[part], self._near_votes(labels, rows[part]))
            beliefs = np.exp(log_softmax(fit.sureness * logits))[:, :-1]
            if self._new_classes:
                beliefs = self._new_classes.mixed_in(labels, beliefs, rows[part])
            best = Suggestions.likeliest(beliefs, count)
            found.codes[part] = best.codes
            found.chances[part] = best.chances
        return found

    def beliefs(self, labels: Ints, rows: Ints | None = None) -> Floats:
        """Return the distribution over the model's classes, (N, C): the soft labels that a round can learn from."""
        fit = self._learn(labels)
        rows = np.arange(len(labels)) if rows is None else rows
        beliefs = np.empty((len(rows), self._width - 1), dtype=np.float32)
        for part in self._chunks(len(rows)):
            logits = self._logits(fit, rows[part], fit.near_votes[rows[part]])
            beliefs[part] = np.exp(log_softmax(fit.sureness * logits[:, :-1]))
        return self._new_classes.mixed_in(labels, beliefs, rows) if self._new_classes else beliefs

    def likeliest_other(self, fit: TrueClassFit) -> tuple[Ints, Floats]:
        """Return each item's true class if the model's is wrong, an index or NONE_OF_THESE, and its chance then."""
        best = np.empty(len(fit.labels), dtype=np.int64)
        chances = np.empty(len(fit.labels), dtype=np.float32)
        for rows in self._chunks(len(best)):
            logits = self._logits(fit, rows, fit.near_votes[rows])
            logits[np.arange(len(logits)), self.signals.predicted[rows]] = -np.inf
            best[rows], chances[rows] = logits.argmax(axis=1), np.exp(log_softmax(fit.sureness * logits).max(axis=1))
        return np.where(best == self._width - 1, NONE_OF_THESE, best), chances

    def _learn(self, labels: Ints) -> TrueClassFit:
        """Return a fit whose scores are still to be filled in."""
        labeled = labels != UNANSWERED
        count = len(labels)
        evidence = self._evidence
        rows = np.flatnonzero(labeled)
        marks = self._tally(np.ones(len(rows), dtype=np.float32), rows, labels[rows], count)
        votes = self._graph.spread(marks)
        # A label that came back to its own item would teach the fit to copy it.
        echoes = self._tally(self._graph.round_trip(rows), rows, labels[rows], count)
        far = self._lift(self._graph.spread(votes) - echoes, FAR_SMOOTHING)
        near = self._lift(votes, NEAR_SMOOTHING)
        terms = [evidence.columns.widen(term[rows], rows) for term in evidence.terms]
        terms += [far[rows].toarray(), near[rows].toarray()]
        # A group of near-duplicates is one example, however many of them have the label.
        importance = 1 / self.signals.duplicates.counts(labeled)[rows]
        examples = Examples(np.stack(terms), evidence.inputs[rows], marks.indices, importance)
        weights, linear = (values.astype(np.float32) for values in fit_softmax(examples, self._start))
        unproven = CALIBRATING_LABELS / (CALIBRATING_LABELS + importance.sum())
        sureness = float(evidence.weights.sum() ** (-OVERLAP * unproven))
        return TrueClassFit(labels, weights, far, near, linear, sureness, np.empty(count))

    def _logits(self, fit: TrueClassFit, rows: Rows, near_votes: sparse.csr_array) -> Floats:
        evidence = self._evidence
        logits = evidence.columns.widen(np.tensordot(fit.weights[:-2], evidence.terms[:, rows], axes=1), rows)
        if fit.linear.any():
            logits += evidence.inputs[rows] @ fit.linear
        for weight, votes in zip(fit.weights[-2:], (fit.far_votes[rows], near_votes), strict=True):
            logits += (weight * votes).toarray()
        return logits

    def _doubt(self, fit: TrueClassFit, rows: Rows, near_votes: sparse.csr_array) -> tuple[Floats, Ints]:
        """Return the chance that the prediction is wrong, a double to tell near-certain ones apart, and its rival."""
        logits = self._logits(fit, rows, near_votes)
        predicted = (np.arange(len(logits)), self.signals.predicted[rows])
        own = logits[predicted]
        logits[predicted] = -np.inf
        rivals = logits.argmax(axis=1)
        rival = logits[predicted[0], rivals]
        logits -= rival[:, None]
        log_odds = rival.astype(np.float64) - own + np.log(np.exp(logits, out=logits).sum(axis=1))
        return 1 / (1 + np.exp(-fit.sureness * np.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS))), rivals

    def _chunks(self, count: int) -> Iterator[slice]:
        return row_chunks(count, self._width + self._evidence.inputs.shape[1])

    def _tally(self, weights: Floats, rows: Ints, labels: Ints, count: int) -> sparse.csr_array:
        """Sum the weights by row and label, to (count, C + 1)."""
        columns = np.where(labels == NONE_OF_THESE, self._width - 1, labels).astype(np.int32)
        return sparse.csr_array((weights, (rows.astype(np.int32), columns)), shape=(count, self._width))

    def _lift(self, votes: sparse.csr_array, smoothing: float) -> sparse.csr_array:
        """Return the log of the smoothed votes, less that of none. A softmax ignores the shift, and zeros stay."""
        lifted = np.log1p(np.maximum(votes.data, 0) * (self._width / smoothing))
        return sparse.csr_array((lifted, votes.indices, votes.indptr), votes.shape)
