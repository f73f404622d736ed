"""This selector validates inputs: it looks for items that are far from the training set."""

import numpy as np

from failrank.neighbors import unit_length
from failrank.ranking.selector import FixedScores, Signals
from failrank.records import Floats, Progress, no_progress, row_chunks

_NEAREST = 3  # Few, so that a class with a handful of training images is still familiar.
_FAMILIAR_SHARE = 0.95
_MIN_UNIT = 1e-3  # Below this, distances are rounding errors.


def training_distances(embeddings: Floats, training: Floats, progress: Progress = no_progress) -> Floats:
    """Return the "unfamiliar" signal, (N,): each item's mean distance from its nearest training images.

    The unit is the distance within which 95% of the training images lie from the others. Copies among them count once.
    """
    training = np.unique(unit_length(training), axis=0)
    count = int(np.clip(len(training) - 1, 1, _NEAREST))
    own = _nearest(training, training, count + 1, no_progress)[:, 1:]
    unit = np.quantile(own.mean(axis=1), _FAMILIAR_SHARE) if own.size else 1.0
    return np.asarray(_nearest(embeddings, training, count, progress).mean(axis=1) / max(unit, _MIN_UNIT), np.float32)


def _nearest(embeddings: Floats, training: Floats, count: int, progress: Progress) -> Floats:
    """Return the least Euclidean distances between unit vectors, rising."""
    count = min(count, len(training))
    similarities = np.empty((len(embeddings), count), np.float32)
    for rows in row_chunks(len(embeddings), max(training.shape)):
        progress("Measuring distances from the training set", rows.start, len(embeddings))
        products = unit_length(embeddings[rows].astype(np.float32)) @ training.T
        similarities[rows] = np.partition(products, -count, axis=1)[:, -count:]
    return np.sort(np.sqrt(np.maximum(2 - 2 * similarities, 0)), axis=1)


class Unfamiliar(FixedScores):
    """The score is the item's mean distance from its three nearest training images, of any class.

    This is DeepRoad's input validation. Above 1, the item is farther from the training set than 95% of the training
    images are from the rest of it. The prediction plays no part, so a high score does not say that it is wrong.

    It needs the on-demand signal "unfamiliar", (N,), and so a training set, and an encoder or a model to embed it
    with. It has no options. The scores, (N,), start at 0.

    References:
        Zhang, Zhang, Zhang, Liu and Khurshid, "DeepRoad: GAN-Based Metamorphic Testing and Input Validation Framework
            for Autonomous Driving Systems", ASE, 2018.
    """

    name = "unfamiliar"
    summary = "Distance from the nearest training images, where over 1 is unusually far"
    needs = ("unfamiliar",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["unfamiliar"]
