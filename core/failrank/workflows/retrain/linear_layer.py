"""A head as one linear layer on the encoder's raw output, which is all that a stock image classifier can hold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from failrank.neighbors import POOL_NEIGHBORS, nearest_others, reduce_context
from failrank.ranking.selector import Options, Signals
from failrank.ranking.softmax_fit import log_softmax
from failrank.ranking.teach import Teach
from failrank.records import Floats, Ints, Mask, Progress, no_progress, row_chunks

# It bounds the time that an export takes.
MAX_UNLABELED = 20_000
_RIDGE = 0.01
_STEPS = 40
_STAGE = "Fitting the classifier's last layer"
# Beliefs much smaller are denormal in single precision, and slow every product.
_LEAST_LOG = -40


@dataclass(frozen=True)
class LinearLayer:
    """It has an output for each class that it can predict."""

    codes: Ints  # (K,), rising
    weights: Floats  # (D, K)
    bias: Floats  # (K,)

    def logits(self, embeddings: Floats) -> Floats:
        return np.asarray(embeddings @ self.weights + self.bias)

    def predicted(self, embeddings: Floats) -> Ints:
        chunks = row_chunks(len(embeddings), sum(self.weights.shape))
        return np.concatenate([self.codes[self.logits(embeddings[rows]).argmax(axis=1)] for rows in chunks])


def rows_to_fit(labeled: Mask, unlabeled: Mask) -> Ints:
    """Return every labeled row and a sample of the others, in order."""
    sample = np.random.default_rng(0).permutation(np.flatnonzero(unlabeled))[:MAX_UNLABELED]
    return np.union1d(np.flatnonzero(labeled), sample)


def taught_layer(embeddings: Floats, labels: Ints, progress: Progress = no_progress) -> LinearLayer:
    """Fit it to the labels, (N,), and where those are less than zero to the beliefs of the head that they teach.

    The head is taught anew, on a graph of these rows alone, so that no other image bears on the result.
    """
    labeled = labels >= 0
    codes = np.unique(labels[labeled])
    places = np.where(labeled, np.searchsorted(codes, labels), labels)
    context = reduce_context(embeddings)
    no_predictions = np.broadcast_to(np.float32(np.nan), (len(labels), len(codes)))
    teach = Teach(Signals(no_predictions, context, *nearest_others(context, POOL_NEIGHBORS, progress)), Options())
    head = teach.head(places)

    def targets(rows: slice) -> Floats:
        beliefs = head.probabilities(teach.inputs[rows])
        beliefs[labeled[rows]] = places[rows][labeled[rows], None] == np.arange(len(codes))
        return beliefs

    blank = LinearLayer(codes, np.zeros((embeddings.shape[1], len(codes))), np.zeros(len(codes)))
    return distilled(blank, embeddings, targets, progress)


def distilled(
    start: LinearLayer, embeddings: Floats, targets: Callable[[slice], Floats], progress: Progress = no_progress
) -> LinearLayer:
    """Move the layer toward the `targets`, each row's chances of its K classes. It stays where they say nothing."""
    width, count = start.weights.shape
    chunks = list(row_chunks(len(embeddings), width + count))
    centre = embeddings.mean(axis=0, dtype=np.float64)
    inputs = np.ones((len(embeddings), width + 1), np.float32)
    inputs[:, :-1] = embeddings
    inputs[:, :-1] -= centre
    spread = max(float(np.linalg.norm(inputs[:, :-1])) / len(inputs) ** 0.5, 1e-12)
    inputs[:, :-1] /= spread
    first = np.vstack([start.weights * spread, start.logits(centre)])
    # The loss needs only this of the targets, so they are never held all at once.
    wanted = np.zeros(first.shape)
    for rows in chunks:
        chances = targets(rows)
        wanted += inputs[rows].T @ (chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-30))
    # In this basis the loss is about equally curved in every direction, so few steps do.
    curvature = (inputs.T @ inputs).astype(np.float64) / (10 * count) + _RIDGE * np.eye(width + 1)
    spectrum, axes = np.linalg.eigh(curvature)
    basis = axes / np.sqrt(np.maximum(spectrum, _RIDGE))
    steps = iter(range(1, _STEPS + 1))

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        move = basis @ values.reshape(first.shape)
        weights = (first + move).astype(np.float32)
        loss = _RIDGE * (move**2).sum() / 2 - (weights * wanted).sum()
        gradient = _RIDGE * move - wanted
        for rows in chunks:
            logits = inputs[rows] @ weights
            log_belief = log_softmax(logits)
            loss += (logits.max(axis=1) - log_belief.max(axis=1)).sum(dtype=np.float64)
            gradient += inputs[rows].T @ np.exp(np.maximum(log_belief, _LEAST_LOG))
        return float(loss), (basis.T @ gradient).ravel()

    values = scipy.optimize.minimize(
        loss_and_gradient,
        np.zeros(first.size),
        jac=True,
        method="L-BFGS-B",
        callback=lambda _: progress(_STAGE, next(steps), _STEPS),
        options={"maxiter": _STEPS, "ftol": 1e-5},
    ).x
    progress(_STAGE, _STEPS, _STEPS)
    fitted = first + basis @ values.reshape(first.shape)
    weights = fitted[:-1] / spread
    return LinearLayer(start.codes, weights.astype(np.float32), (fitted[-1] - centre @ weights).astype(np.float32))
