"""`failrank`, the default selector: predict each item's true class, and score its doubt of the model's."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from failrank.ranking.selector import Selector, Signals
from failrank.records import NONE_OF_THESE, UNANSWERED, Floats, Ints

# For the item's own probabilities, their average over one hop and over three, and its neighbours' labels.
STARTING_WEIGHTS = np.array([0.3, 0.5, 0.7, 0.0])
# Where the context tells nothing, the start is the model's own uncertainty.
UNTRUSTING_WEIGHTS = np.array([1.0, 0.0, 0.0, 0.0])
# The linear term never shuts off: the context may look useless only because the model is.
LEAST_TRUST = 0.3
WEIGHT_PULL = 10.0
RIDGE = 0.3
# Probability spread evenly over the classes before a log, so that no single term can veto a class.
SMOOTHING = 0.01
VOTE_SMOOTHING = 0.2
_CHUNK_VALUES = 2_000_000


@dataclass(frozen=True)
class TrueClassFit:
    weights: Floats  # (4,)
    linear: Floats  # (D, C + 1)
    labels: Ints  # the labels that it learned from
    scores: Floats  # the whole pool under those labels


class FailRank(Selector[TrueClassFit]):
    """A softmax over the weighted logs of four terms, plus a linear term in the context embedding.

    It has one class more than the model, which stands for "none of these classes".
    """

    name = "failrank"
    summary = "Doubt of the prediction, from look-alike images and your labels"
    needs = ("probabilities", "embeddings")
    refit_growth = 0.02

    def __init__(self, signals: Signals, seed: int) -> None:
        super().__init__(signals, seed)
        self._width = signals.probs.shape[1] + 1
        self._graph = _averaging_graph(signals)
        self._linked_from = self._graph.T.tocsr()
        one_hop = self._graph @ signals.probs
        three_hops = self._graph @ (self._graph @ one_hop)
        trust = context_trust(signals, one_hop)
        self._start = trust * STARTING_WEIGHTS + (1 - trust) * UNTRUSTING_WEIGHTS
        self._ridge = RIDGE / max(trust, LEAST_TRUST) ** 2
        self._logs = [
            np.log(np.pad(term, ((0, 0), (0, 1))) + SMOOTHING / self._width)
            for term in (signals.probs, one_hop, three_hops)
        ]

    def fit(self, labels: Ints) -> TrueClassFit:
        rows = np.flatnonzero(labels != UNANSWERED)
        weights, linear = _fit_softmax(
            self._terms(rows, labels), self.signals.context[rows], self._columns(labels[rows]), self._start, self._ridge
        )
        return TrueClassFit(weights, linear, labels, self._doubt(np.arange(len(labels)), labels, weights, linear))

    def scores(self, labels: Ints, fit: TrueClassFit) -> Floats:
        """Only items that link to a label changed since the fit are scored again."""
        touched = np.unique(self._linked_from[np.flatnonzero(labels != fit.labels)].indices)
        scores = fit.scores.copy()
        scores[touched] = self._doubt(touched, labels, fit.weights, fit.linear)
        return scores

    def _columns(self, labels: Ints) -> Ints:
        return np.where(labels == NONE_OF_THESE, self._width - 1, labels)

    def _terms(self, rows: Ints, labels: Ints) -> Floats:
        """The four log terms, (4, rows, C + 1)."""
        links = self._graph[rows].tocoo()
        known = labels[links.col] != UNANSWERED
        votes = np.zeros((len(rows), self._width), dtype=np.float32)
        np.add.at(votes, (links.row[known], self._columns(labels[links.col[known]])), links.data[known])
        return np.stack([*(logs[rows] for logs in self._logs), np.log(votes + VOTE_SMOOTHING / self._width)])

    def _doubt(self, rows: Ints, labels: Ints, weights: Floats, linear: Floats) -> Floats:
        doubt = np.empty(len(rows))
        step = max(_CHUNK_VALUES // self._width, 1)
        for start in range(0, len(rows), step):
            chunk = rows[start : start + step]
            log_belief = _log_belief(self._terms(chunk, labels), self.signals.context[chunk], weights, linear)
            doubt[start : start + step] = 1 - np.exp(log_belief[np.arange(len(chunk)), self.signals.predicted[chunk]])
        return doubt


def context_trust(signals: Signals, one_hop: Floats) -> float:
    """How far neighbours foretell an item's prediction better than chance does, from 0 to 1. Needs no label.

    It is the most likely weight of the neighbours in a mixture of the two.
    """
    count, classes = signals.probs.shape
    by_neighbors = one_hop[np.arange(count), signals.predicted].astype(np.float64)
    by_others = (signals.probs.sum(axis=0, dtype=np.float64)[signals.predicted] - signals.probs.max(axis=1)) / count
    by_chance = np.maximum(by_others, 1 / classes)

    def surprise(trust: float) -> float:
        return float(-np.log(trust * by_neighbors + (1 - trust) * by_chance).sum())

    return round(float(optimize.minimize_scalar(surprise, bounds=(0, 1), method="bounded").x), 2)


def _averaging_graph(signals: Signals) -> sparse.csr_array:
    """Links to each item's neighbours, weighted by similarity cubed. Every row sums to one."""
    count, k = signals.neighbors.shape
    # The floor leaves an item that resembles nothing with a plain average.
    weights = np.maximum(signals.similarities, 1e-3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(count + 1) * k
    return sparse.csr_array((weights.ravel(), signals.neighbors.flatten(), starts), shape=(count, count))


def _log_belief(terms: Floats, context: Floats, weights: Floats, linear: Floats) -> Floats:
    # Sums run in the inputs' precision; the softmax needs doubles to tell near-certain scores apart.
    total = np.tensordot(weights.astype(terms.dtype), terms, axes=1) + context @ linear.astype(context.dtype)
    logits = total.astype(np.float64) - total.max(axis=1, keepdims=True)
    # Not scipy's log_softmax: it looks into torch, which another thread may be halfway through importing.
    log_belief: Floats = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return log_belief


def _fit_softmax(terms: Floats, context: Floats, targets: Ints, start: Floats, ridge: float) -> tuple[Floats, Floats]:
    """Minimise cross-entropy, with the weights pulled to their start and the linear term to zero."""
    count, shape = len(start), (context.shape[1], terms.shape[2])
    if len(targets) == 0:
        return start, np.zeros(shape)
    terms, context = terms.astype(np.float64), context.astype(np.float64)
    # Shifting a row of logits changes nothing, and centred terms converge in fewer steps.
    terms -= terms.mean(axis=2, keepdims=True)
    truth = (np.arange(len(targets)), targets)
    # The weights' gradients are far larger than the linear term's; this scale evens them out.
    scale = 1 / np.sqrt(WEIGHT_PULL + len(targets))

    def unpack(values: Floats) -> tuple[Floats, Floats]:
        return start + scale * values[:count], values[count:].reshape(shape)

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        weights, linear = unpack(values)
        log_belief = _log_belief(terms, context, weights, linear)
        drift = weights - start
        loss = -log_belief[truth].sum() + (WEIGHT_PULL * drift @ drift + ridge * (linear**2).sum()) / 2
        error = np.exp(log_belief)
        error[truth] -= 1
        by_weight = scale * (np.tensordot(terms, error, axes=2) + WEIGHT_PULL * drift)
        return loss, np.concatenate([by_weight, (context.T @ error + ridge * linear).ravel()])

    zeros = np.zeros(count + shape[0] * shape[1])
    options = {"maxiter": 200, "ftol": 1e-7}
    return unpack(optimize.minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options=options).x)
