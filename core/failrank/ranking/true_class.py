"""`failrank`, the default selector: predict each item's true class, and score its doubt of the model's."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from failrank.neighbors import unit_length
from failrank.ranking.evidence import Evidence
from failrank.ranking.selector import Options, Selector, Signals
from failrank.ranking.softmax_fit import Examples, fit_softmax, log_softmax
from failrank.records import NONE_OF_THESE, UNANSWERED, Floats, Ints

# For the labels two hops away, and one.
VOTE_WEIGHTS = np.array([0.0, 0.3])
FAR_SMOOTHING, NEAR_SMOOTHING = 0.1, 0.2
# The linear term never shuts off: the context may look useless only because the model is.
LEAST_TRUST = 0.3
NEIGHBORS_SHARE = 0.4
# A constant input, through which labels show that a class is commoner than the model thinks.
CLASS_BIAS = 0.6
# The terms overlap, so their sum starts out too sure. The correction halves once this many labels weigh them.
OVERLAP, CALIBRATING_LABELS = 0.6, 50
_MOST_LOG_ODDS = 200


@dataclass(frozen=True)
class TrueClassFit:
    labels: Ints  # the labels that it learned from
    logits: Floats  # (N, C + 1), all but the term of the neighbours' labels
    vote_weight: float
    sureness: float  # multiplies the log odds of failure
    scores: Floats  # the whole pool under those labels


class FailRank(Selector[TrueClassFit]):
    """A softmax over the weighted logs of the evidence and of nearby labels, plus a linear term in the context."""

    name = "failrank"
    summary = "The chance that the model is wrong, from look-alike images and your labels"
    needs = ("probabilities", "embeddings")
    refit_growth = 0.02
    folds_duplicates = True

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._width = signals.probs.shape[1] + 1
        self._evidence = evidence = Evidence(signals)
        self._graph = evidence.graph
        self._round_trip = self._graph.multiply(self._graph.T).sum(axis=1)
        self._start = np.concatenate([evidence.weights, evidence.trust * VOTE_WEIGHTS])
        # The context's axes were evened out for finding neighbours. Few labels are better spent on the strong ones.
        context = unit_length(signals.context * signals.context.std(axis=0))
        inputs = (1 - NEIGHBORS_SHARE) * context + NEIGHBORS_SHARE * (self._graph @ context)
        self._inputs = np.pad(max(evidence.trust, LEAST_TRUST) * inputs, ((0, 0), (0, 1)), constant_values=CLASS_BIAS)

    def fit(self, labels: Ints) -> TrueClassFit:
        labeled = labels != UNANSWERED
        rows, marks = np.flatnonzero(labeled), self._marks(labels)
        votes = (self._graph @ marks).toarray()
        # A label that came back to its own item would teach the fit to copy it.
        far_votes = np.maximum(self._graph @ votes - self._round_trip[:, None] * marks.toarray(), 0)
        terms = [*self._evidence.terms, self._log(far_votes, FAR_SMOOTHING), self._log(votes, NEAR_SMOOTHING)]
        # A group of near-duplicates is one example, however many of them have the label.
        importance = 1 / np.maximum(self.signals.duplicates.counts(labeled)[rows], 1)
        examples = Examples(np.stack([term[rows] for term in terms]), self._inputs[rows], marks.indices, importance)
        weights, linear = fit_softmax(examples, self._start)

        logits = self._inputs @ linear.astype(np.float32)
        for weight, term in zip(weights[:-1].tolist(), terms[:-1], strict=True):
            logits += weight * term
        vote_weight = float(weights[-1])
        unproven = CALIBRATING_LABELS / (CALIBRATING_LABELS + importance.sum())
        sureness = float(self._evidence.weights.sum() ** (-OVERLAP * unproven))
        scores = _doubt(logits + vote_weight * terms[-1], self.signals.predicted, sureness)
        return TrueClassFit(labels, logits, vote_weight, sureness, scores)

    def scores(self, labels: Ints, fit: TrueClassFit) -> Floats:
        """Only items that link to a label changed since the fit are scored again."""
        touched = np.unique(self._graph[np.flatnonzero(labels != fit.labels)].indices)
        votes = self._log((self._graph[touched] @ self._marks(labels)).toarray(), NEAR_SMOOTHING)
        scores = fit.scores.copy()
        logits = fit.logits[touched] + fit.vote_weight * votes
        scores[touched] = _doubt(logits, self.signals.predicted[touched], fit.sureness)
        return scores

    def beliefs(self, labels: Ints) -> Floats:
        """Each item's distribution over the model's classes, (N, C): the soft labels that a round can learn from."""
        fit = self.fit(labels)
        return np.exp(log_softmax(fit.sureness * self._all_logits(fit)[:, :-1]), dtype=np.float32)

    def likeliest_other(self, fit: TrueClassFit) -> tuple[Ints, Floats]:
        """Each item's true class if the model's is wrong, an index or NONE_OF_THESE, and its chance in that case."""
        logits = self._all_logits(fit)
        logits[np.arange(len(logits)), self.signals.predicted] = -np.inf
        best = logits.argmax(axis=1)
        chances = np.exp(log_softmax(fit.sureness * logits).max(axis=1))
        return np.where(best == self._width - 1, NONE_OF_THESE, best), chances

    def _all_logits(self, fit: TrueClassFit) -> Floats:
        votes = self._log((self._graph @ self._marks(fit.labels)).toarray(), NEAR_SMOOTHING)
        return fit.logits + fit.vote_weight * votes

    def _marks(self, labels: Ints) -> sparse.csr_array:
        """The labels one-hot, (N, C + 1)."""
        labeled = labels != UNANSWERED
        columns = np.where(labels[labeled] == NONE_OF_THESE, self._width - 1, labels[labeled])
        starts = np.concatenate([[0], np.cumsum(labeled)])
        return sparse.csr_array((np.ones(len(columns), np.float32), columns, starts), shape=(len(labels), self._width))

    def _log(self, votes: Floats, smoothing: float) -> Floats:
        return np.asarray(np.log(votes + smoothing / self._width))


def _doubt(logits: Floats, predicted: Ints, sureness: float) -> Floats:
    """The chance that the true class is not the predicted one. In doubles, to tell near-certain ones apart."""
    own = (np.arange(len(logits)), predicted)
    against = np.exp(np.clip(logits - logits[own][:, None], -_MOST_LOG_ODDS, _MOST_LOG_ODDS), dtype=np.float64)
    against[own] = 0
    odds = against.sum(axis=1) ** sureness
    return np.asarray(odds / (1 + odds))
