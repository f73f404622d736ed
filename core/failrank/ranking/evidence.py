"""The evidence is what a pool says of each item's true class before any label, and how far to believe it."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import sparse

from failrank.neighbors import unit_length
from failrank.ranking.pool_graph import PoolGraph
from failrank.ranking.selector import Arrays, Signals
from failrank.ranking.softmax_fit import log_softmax
from failrank.records import Floats, Ints, row_chunks

Rows = Ints | slice

# Raise it with any change to what `_gather` computes, so that a cache of the old values is not read.
_REVISION = 2
# For the item's own probabilities, their average over one hop and over three, and the class clusters.
TRUSTING_WEIGHTS = np.array([0.5, 0.7, 0.5, 0.5], dtype=np.float32)
# Where the context tells nothing, the model's own uncertainty is all there is.
UNTRUSTING_WEIGHTS = np.array([1.0, 0.0, 0.0, 0.0], dtype=np.float32)
# Probability spread evenly over the classes before a log, so that no single term can veto a class.
SMOOTHING = 0.01
CLUSTER_SMOOTHING = 0.001
# Past this many probabilities in all, an item has values for its likeliest classes, and one for all the others.
MAX_VALUES = 20_000_000
MAX_CLASSES = 32
# The linear term never shuts off: the context may look useless only because the model is.
MIN_TRUST = 0.3
NEIGHBORS_SHARE = 0.4
# A constant input, through which labels show that a class is commoner than the model thinks.
CLASS_BIAS = 0.6
_CLUSTER_ROUNDS = 3
_CLUSTER_SHRINKAGE = 0.1
# Classes are not Gaussian, so the clusters' own odds are far too sure.
_CLUSTER_SHARPNESS = 0.3
# An independent context contradicts the model at least this often, as a share of the errors that it expects.
_INDEPENDENT_DISSENT = 0.8


class Evidence:
    """`terms` holds log probabilities, (4, N, columns), which `columns` widens to the classes."""

    def __init__(self, signals: Signals) -> None:
        arrays = gather_evidence(signals)
        (count, classes) = signals.probs.shape
        links = sparse.csr_array((arrays["weights"], arrays["linked"], arrays["starts"]), shape=(count, count))
        self.graph = PoolGraph(links, arrays["balance"])
        self.columns = Columns(classes, arrays.get("classes"))
        self.terms: Floats = arrays["terms"]
        self.inputs: Floats = arrays["inputs"]  # (N, D + 1), of the linear term
        self.trust = float(arrays["trust"][0])
        self.relevance = float(arrays["relevance"][0])
        self.weights: Floats = self.trust * TRUSTING_WEIGHTS + (1 - self.trust) * UNTRUSTING_WEIGHTS


@dataclass(frozen=True)
class Columns:
    """A term has a column for each class and for "none of these", or else for an item's `likeliest` and the rest."""

    classes: int
    likeliest: Ints | None  # (N, MAX_CLASSES)

    def narrow_log(self, probs: Floats, rows: Rows, smoothing: float) -> Floats:
        if self.likeliest is None:
            probs = np.pad(probs, ((0, 0), (0, 1)))
        else:
            own = np.take_along_axis(probs, self.likeliest[rows], axis=1)
            rest = np.maximum(probs.sum(axis=1) - own.sum(axis=1), 0) / (self.classes + 1 - own.shape[1])
            probs = np.column_stack([own, rest])
        return np.asarray(np.log(probs.astype(np.float32) + smoothing / (self.classes + 1)))

    def widen(self, values: Floats, rows: Rows) -> Floats:
        """Widen a term's values to (rows, C + 1)."""
        if self.likeliest is None:
            return values
        wide = np.repeat(values[:, -1:], self.classes + 1, axis=1)
        np.put_along_axis(wide, self.likeliest[rows], values[:, :-1], axis=1)
        return wide


def evidence_name(signals: Signals) -> str:
    return f"evidence{_REVISION}-{signals.checksum}"


def gather_evidence(signals: Signals) -> Arrays:
    return signals.cached(evidence_name(signals), lambda: _gather(signals))


def _gather(signals: Signals) -> Arrays:
    graph = PoolGraph.of(signals)
    (count, classes) = signals.probs.shape
    links = graph.links
    chunks = list(row_chunks(count, classes))
    one_hop = links @ signals.probs
    relevance = _relevance(signals, one_hop)
    trust = relevance * _independence(signals, one_hop)
    likeliest = None
    if count * classes > MAX_VALUES and classes > MAX_CLASSES:
        likeliest = np.empty((count, MAX_CLASSES), dtype=np.min_scalar_type(classes))
        for rows in chunks:
            likeliest[rows] = np.argpartition(signals.probs[rows] + one_hop[rows], -MAX_CLASSES)[:, -MAX_CLASSES:]
    columns = Columns(classes, likeliest)
    terms = np.zeros((4, count, (classes if likeliest is None else MAX_CLASSES) + 1), dtype=np.float32)
    two_hops = links @ one_hop
    for rows in chunks:
        for term, probs in enumerate((signals.probs[rows], one_hop[rows], links[rows] @ two_hops)):
            terms[term, rows] = columns.narrow_log(probs, rows, SMOOTHING)
    del one_hop, two_hops
    _fill_cluster_term(terms, signals.context, columns)
    arrays = {"weights": links.data, "linked": links.indices, "starts": links.indptr, "balance": graph.balance}
    arrays |= {"terms": terms, "inputs": _linear_inputs(signals.context, links, trust), "trust": np.array([trust])}
    arrays["relevance"] = np.array([relevance])
    return arrays if likeliest is None else arrays | {"classes": likeliest}


def _linear_inputs(context: Floats, links: sparse.csr_array, trust: float) -> Floats:
    # The context's axes were evened out for finding neighbours. Few labels are better spent on the strong ones.
    chunks = list(row_chunks(*context.shape))
    (count, width) = context.shape
    centre = context.mean(axis=0, dtype=np.float64)
    spreads = np.sqrt(sum(np.square(context[rows] - centre).sum(axis=0) for rows in chunks) / count).astype(np.float32)
    strong = np.empty((count, width), np.float32)
    inputs = np.full((count, width + 1), CLASS_BIAS, np.float32)
    for rows in chunks:
        strong[rows] = unit_length(context[rows] * spreads)
    for rows in chunks:
        blend = (1 - NEIGHBORS_SHARE) * strong[rows] + NEIGHBORS_SHARE * (links[rows] @ strong)
        inputs[rows, :-1] = max(trust, MIN_TRUST) * blend
    return inputs


def _fill_cluster_term(terms: Floats, context: Floats, columns: Columns) -> None:
    """Fit one Gaussian a class, with a shared covariance, to the beliefs so far; update them, and repeat.

    Unlike a neighbourhood, a class's cluster reaches into regions where the model is wrong throughout.
    """
    chunks = list(row_chunks(len(context), columns.classes + context.shape[1]))
    scatter = sum((context[rows].T @ context[rows]).astype(np.float64) for rows in chunks)
    for _ in range(_CLUSTER_ROUNDS):
        sizes = np.ones(columns.classes)
        totals = np.zeros((columns.classes, context.shape[1]))
        for rows in chunks:
            logits = columns.widen(np.tensordot(TRUSTING_WEIGHTS, terms[:, rows], axes=1), rows)
            beliefs = np.exp(log_softmax(logits[:, :-1]))
            sizes += beliefs.sum(axis=0, dtype=np.float64)
            totals += beliefs.T @ context[rows]
        means = totals / sizes[:, None]
        covariance = (scatter - (means.T * sizes) @ means) / len(context)
        covariance += np.eye(len(covariance)) * max(_CLUSTER_SHRINKAGE * covariance.diagonal().mean(), 1e-6)
        directions = _CLUSTER_SHARPNESS * np.linalg.solve(covariance, means.T)
        offsets = ((means.T * directions).sum(axis=0) / 2).astype(np.float32)
        for rows in chunks:
            odds = context[rows] @ directions.astype(np.float32) - offsets
            terms[3, rows] = columns.narrow_log(np.exp(log_softmax(odds)), rows, CLUSTER_SMOOTHING)


def _relevance(signals: Signals, one_hop: Floats) -> float:
    """Return the likeliest share of the neighbours, beside chance, in foretelling a prediction. Noise gets 0."""
    count, classes = signals.probs.shape
    by_neighbors = one_hop[np.arange(count), signals.predicted].astype(np.float64)
    by_others = (signals.probs.sum(axis=0, dtype=np.float64)[signals.predicted] - signals.probs.max(axis=1)) / count
    by_chance = np.maximum(by_others, 1 / classes)

    def surprise(share: float) -> float:
        return float(-np.log(share * by_neighbors + (1 - share) * by_chance).sum())

    return round(float(scipy.optimize.minimize_scalar(surprise, bounds=(0, 1), method="bounded").x), 2)


def _independence(signals: Signals, one_hop: Floats) -> float:
    """Return a share from 0, where the neighbours only echo the model as its own features do, to 1."""
    dissent = np.mean(one_hop.argmax(axis=1) != signals.predicted)
    expected_errors = 1 - signals.probs.max(axis=1).mean(dtype=np.float64)
    needed = _INDEPENDENT_DISSENT * expected_errors
    return 1.0 if dissent >= needed else round(float(dissent / needed), 2)
