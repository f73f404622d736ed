"""What a pool says of each item's true class before any label exists, and how far to believe it."""

import numpy as np
from scipy import optimize, sparse

from failrank.neighbors import nearest
from failrank.ranking.selector import Signals
from failrank.ranking.softmax_fit import log_softmax
from failrank.records import Floats, Ints

# For the item's own probabilities, their average over one hop and over three, and the class clusters.
TRUSTING_WEIGHTS = np.array([0.5, 0.7, 0.5, 0.5], dtype=np.float32)
# Where the context tells nothing, the model's own uncertainty is all there is.
UNTRUSTING_WEIGHTS = np.array([1.0, 0.0, 0.0, 0.0], dtype=np.float32)
# Probability spread evenly over the classes before a log, so that no single term can veto a class.
SMOOTHING, CLUSTER_SMOOTHING = 0.01, 0.001
_MOST_COPIES = 2
_CLUSTER_ROUNDS = 3
_CLUSTER_SHRINKAGE = 0.1
# Classes are not Gaussian, so the clusters' own odds are far too sure.
_CLUSTER_SHARPNESS = 0.3
# An independent context contradicts the model at least this often, as a share of the errors that it expects.
_INDEPENDENT_DISSENT = 0.8


class Evidence:
    """`terms` holds four arrays (N, C + 1) of log probabilities; the last class stands for "none of these"."""

    def __init__(self, signals: Signals) -> None:
        self.graph = _averaging_graph(signals)
        one_hop = self.graph @ signals.probs
        three_hops = self.graph @ (self.graph @ one_hop)
        self.terms = [_padded_log(term, SMOOTHING) for term in (signals.probs, one_hop, three_hops)]
        self.terms.append(_cluster_term(signals.context, np.tensordot(TRUSTING_WEIGHTS[:3], self.terms, axes=1)))
        self.trust = _relevance(signals, one_hop) * _independence(signals, one_hop)
        self.weights: Floats = self.trust * TRUSTING_WEIGHTS + (1 - self.trust) * UNTRUSTING_WEIGHTS


def _padded_log(probs: Floats, smoothing: float) -> Floats:
    padded = np.pad(probs.astype(np.float32), ((0, 0), (0, 1)))
    return np.asarray(np.log(padded + smoothing / padded.shape[1]))


def _averaging_graph(signals: Signals) -> sparse.csr_array:
    """Links both ways between each item and its neighbours, weighted by similarity cubed. Rows sum to one."""
    neighbors, similarities = _distinct_neighbors(signals)
    count, k = neighbors.shape
    # The floor leaves an item that resembles nothing with a plain average.
    weights = np.maximum(similarities, 1e-3).ravel() ** 3
    links = sparse.csr_array((weights, neighbors.flatten(), np.arange(count + 1) * k), shape=(count, count))
    graph = (links + links.T).tocsr()
    # A hub is near to everything, and so says little about any one item.
    graph.data /= k + np.bincount(neighbors.ravel(), minlength=count)[graph.indices]
    graph.data /= np.repeat(graph.sum(axis=1), np.diff(graph.indptr))
    return graph


def _distinct_neighbors(signals: Signals) -> tuple[Ints, Floats]:
    """Copies of an item only repeat its prediction, so one with many looks past them, at one item of each group."""
    duplicates, (count, k) = signals.duplicates, signals.neighbors.shape
    crowded = np.flatnonzero((signals.similarities >= duplicates.least_similarity).sum(axis=1) > _MOST_COPIES)
    if len(crowded) == 0:
        return signals.neighbors, signals.similarities
    distinct = np.flatnonzero(~duplicates.repeats(signals.probs.max(axis=1), np.ones(count, dtype=bool), count))
    if len(distinct) <= k:
        return signals.neighbors, signals.similarities
    neighbors, similarities = signals.neighbors.copy(), signals.similarities.copy()
    found, closeness = nearest(signals.context[crowded], signals.context[distinct], k + 1)
    # The nearest is the item itself, or the one that stands for it.
    neighbors[crowded], similarities[crowded] = distinct[found[:, 1:]], closeness[:, 1:]
    return neighbors, similarities


def _cluster_term(context: Floats, logits: Floats) -> Floats:
    """Fit one Gaussian a class, with a shared covariance, to the beliefs so far; update them, and repeat.

    Unlike a neighbourhood, a class's cluster reaches into regions where the model is wrong throughout.
    """
    scatter = (context.T @ context).astype(np.float64)
    term = np.zeros_like(logits)
    for _ in range(_CLUSTER_ROUNDS):
        beliefs = np.exp(log_softmax((logits + TRUSTING_WEIGHTS[3] * term)[:, :-1]))
        sizes = beliefs.sum(axis=0, dtype=np.float64) + 1
        means = (beliefs.T @ context) / sizes[:, None]
        covariance = (scatter - (means.T * sizes) @ means) / len(context)
        covariance += np.eye(len(covariance)) * max(_CLUSTER_SHRINKAGE * covariance.diagonal().mean(), 1e-6)
        directions = np.linalg.solve(covariance, means.T)
        odds = context @ directions.astype(np.float32) - (means.T * directions).sum(axis=0) / 2
        term = _padded_log(np.exp(log_softmax(_CLUSTER_SHARPNESS * odds)), CLUSTER_SMOOTHING)
    return term


def _relevance(signals: Signals, one_hop: Floats) -> float:
    """From 0 for noise to 1: the likeliest share of the neighbours, beside chance, in foretelling a prediction."""
    count, classes = signals.probs.shape
    by_neighbors = one_hop[np.arange(count), signals.predicted].astype(np.float64)
    by_others = (signals.probs.sum(axis=0, dtype=np.float64)[signals.predicted] - signals.probs.max(axis=1)) / count
    by_chance = np.maximum(by_others, 1 / classes)

    def surprise(share: float) -> float:
        return float(-np.log(share * by_neighbors + (1 - share) * by_chance).sum())

    return round(float(optimize.minimize_scalar(surprise, bounds=(0, 1), method="bounded").x), 2)


def _independence(signals: Signals, one_hop: Floats) -> float:
    """From 0, where the neighbours only echo the model as its own features do, to 1."""
    dissent = np.mean(one_hop.argmax(axis=1) != signals.predicted)
    expected_errors = 1 - signals.probs.max(axis=1).mean(dtype=np.float64)
    needed = _INDEPENDENT_DISSENT * expected_errors
    return 1.0 if dissent >= needed else round(float(dissent / needed), 2)
