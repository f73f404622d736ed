"""How unlike the training set an item looks to the model: Kim et al.'s LSA and DSA, and Ma et al.'s silhouette.

All three compare the last hidden layer's activations, and group the training set by the model's predictions.
"""

from collections.abc import Iterator

import numpy as np

from failrank.ranking.selector import FixedScores, Signals
from failrank.records import Floats, Ints, Progress, no_progress

LIKELIHOOD, DISTANCE, SILHOUETTE = range(3)
_MOST_KDE_NEURONS = 300
# Dead or dependent neurons make a covariance singular. No direction counts as narrower than this share of the mean.
_LEAST_VARIANCE = 1e-4
_CHUNK_VALUES = 4_000_000
_TINY = 1e-12


def measure_surprise(
    features: Floats, predicted: Ints, train: Floats, train_predicted: Ints, progress: Progress = no_progress
) -> Floats:
    """The "surprise" signal, (N, 3), from activations (N, D) and the training set's (T, D).

    Where a measure has too few training images to compare with, the item is as surprising as any.
    """
    order = np.argsort(train_predicted, kind="stable")
    centre = train.mean(axis=0, dtype=np.float64)
    train = train[order] - centre
    classes, starts, sizes = np.unique(train_predicted[order], return_index=True, return_counts=True)
    least_variance = max(_LEAST_VARIANCE * float(train.var(axis=0).mean()), _TINY)
    surprise = np.full((len(features), 3), np.nan)
    done = 0
    for position, predicted_class in enumerate(classes):
        rows = np.flatnonzero(predicted == predicted_class)
        own = slice(starts[position], starts[position] + sizes[position])
        points = features[rows] - centre
        if len(rows) and sizes[position] > 1:
            surprise[rows, LIKELIHOOD] = _kde_surprise(points, train[own], least_variance)
        if len(classes) == 1:
            break
        for chunk, squares in _squared_distances(points, train):
            distances = np.sqrt(squares, out=squares)
            anchors = train[own][distances[:, own].argmin(axis=1)]
            to_anchor = np.linalg.norm(points[chunk] - anchors, axis=1)
            surprise[rows[chunk], DISTANCE] = to_anchor / np.maximum(_to_other_classes(anchors, train, own), _TINY)
            surprise[rows[chunk], SILHOUETTE] = -_silhouette(np.add.reduceat(distances, starts, 1) / sizes, position)
            progress("Comparing with the training set", done := done + len(anchors), len(features))
    highest = [column[~np.isnan(column)].max(initial=0) for column in surprise.T]
    return np.where(np.isnan(surprise), np.nextafter(highest, np.inf), surprise)


def _squared_distances(points: Floats, others: Floats) -> Iterator[tuple[slice, Floats]]:
    lengths = np.einsum("td,td->t", others, others)
    step = max(_CHUNK_VALUES // len(others), 1)
    for start in range(0, len(points), step):
        chunk = points[start : start + step]
        squares = (-2 * chunk) @ others.T
        squares += lengths
        squares += np.einsum("nd,nd->n", chunk, chunk)[:, None]
        yield slice(start, start + step), np.maximum(squares, 0, out=squares)


def _kde_surprise(points: Floats, train: Floats, least_variance: float) -> Floats:
    """Minus the log density of a Gaussian kernel estimate with Scott's bandwidth."""
    neurons = np.argsort(train.var(axis=0), kind="stable")[-_MOST_KDE_NEURONS:]
    count, width = len(train), len(neurons)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(train[:, neurons].T)))
    variances = np.maximum(variances, least_variance) * count ** (-2 / (width + 4))
    whitening = axes / np.sqrt(variances)
    surprise = np.empty(len(points))
    for chunk, squares in _squared_distances(points[:, neurons] @ whitening, train[:, neurons] @ whitening):
        # In logs throughout: far from the training set the density itself underflows.
        nearest = squares.min(axis=1)
        surprise[chunk] = nearest / 2 - np.log(np.exp((nearest[:, None] - squares) / 2).sum(axis=1))
    return np.asarray(surprise + np.log(count) + np.log(2 * np.pi * variances).sum() / 2)


def _to_other_classes(anchors: Floats, train: Floats, own: slice) -> Floats:
    nearest = np.empty(len(anchors))
    for chunk, squares in _squared_distances(anchors, train):
        squares[:, own] = np.inf
        nearest[chunk] = np.linalg.norm(anchors[chunk] - train[squares.argmin(axis=1)], axis=1)
    return nearest


def _silhouette(mean_distances: Floats, own: int) -> Floats:
    within, between = mean_distances[:, own], np.delete(mean_distances, own, axis=1).min(axis=1)
    return np.asarray((between - within) / np.maximum(np.maximum(within, between), _TINY))


class LSA(FixedScores):
    name = "lsa"
    summary = "How unlikely the activations are among training images of the predicted class"
    needs = ("surprise",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.costly["surprise"][:, LIKELIHOOD]


class DSA(FixedScores):
    name = "dsa"
    summary = "Distance to the predicted class's training images, relative to that class's border"
    needs = ("surprise",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.costly["surprise"][:, DISTANCE]


class Silhouette(FixedScores):
    name = "silhouette"
    summary = "Minus the silhouette: how much nearer another class's training images are"
    needs = ("surprise",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.costly["surprise"][:, SILHOUETTE]
