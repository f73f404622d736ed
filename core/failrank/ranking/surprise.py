"""These selectors measure how unlike the training set an item looks to the model.

All three compare the last hidden layer's activations, and group the training set by the model's predictions.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dtrtri

from failrank.ranking.distances import NearestSearch, blocks, in_threads, squared_lengths
from failrank.ranking.selector import FixedScores, Signals
from failrank.records import Floats, Ints, Progress, no_progress

LIKELIHOOD, DISTANCE, SILHOUETTE = range(3)
_MAX_KDE_NEURONS = 300
# Dead or dependent neurons make a covariance singular. No direction counts as narrower than this share of the mean.
_MIN_VARIANCE = 1e-4
# How many rows one task takes: of those that meet their own class, and of those that meet every class.
_OWN_CLASS_ROWS = 8192
_ALL_CLASS_ROWS = 512
# A kernel this far below the largest adds nothing to the sum. Further below, `exp` underflows and is slow.
_MIN_EXPONENT = -80.0
# Past this a whitened activation's squared length could overflow.
_MAX_IN_FLOAT32 = 1e9
_TINY = 1e-12


def measure_surprise(
    features: Floats, predicted: Ints, train: Floats, train_predicted: Ints, progress: Progress = no_progress
) -> Floats:
    """Return the "surprise" signal, (N, 3), from activations (N, D) and the training set's (T, D).

    Where a measure has too few training images to compare with, the item is as surprising as any.
    """
    traces = TrainingTraces(train, train_predicted, progress)
    measures = (traces.likelihood, traces.distance, traces.silhouette)
    surprise = np.column_stack([measure(features, predicted) for measure in measures])
    highest = [column[~np.isnan(column)].max(initial=0) for column in surprise.T]
    return np.where(np.isnan(surprise), np.nextafter(highest, np.inf), surprise)


class TrainingTraces:
    """This holds the training set's activations by class. A measure is NaN where it has too few to compare with."""

    def __init__(self, train: Floats, predicted: Ints, progress: Progress = no_progress) -> None:
        self._train = train
        self._progress = progress
        self._order = np.argsort(predicted, kind="stable")
        self._classes, self._starts, self._sizes = np.unique(
            predicted[self._order], return_index=True, return_counts=True
        )
        self._spans = [slice(start, start + size) for start, size in zip(self._starts, self._sizes, strict=True)]

    def likelihood(self, features: Floats, predicted: Ints) -> Floats:
        means, variances = np.empty((2, len(self._spans), self._train.shape[1]))

        def describe(group: int) -> None:
            own = self._train[self._order[self._spans[group]]]
            means[group] = own.mean(axis=0, dtype=np.float64)
            parts = (own[block] - means[group] for block in blocks(*own.shape))
            variances[group] = sum(np.einsum("nd,nd->d", part, part) for part in parts) / len(own)

        in_threads(describe, range(len(self._spans)), lambda _: None)
        shares = self._sizes / len(self._train)
        overall = shares @ (variances + (means - shares @ means) ** 2)
        least_variance = max(_MIN_VARIANCE * float(overall.mean()), _TINY)
        surprise = np.full(len(features), np.nan)

        def measure(group: int, rows: Ints) -> None:
            if self._sizes[group] > 1:
                neurons = np.sort(np.argsort(variances[group], kind="stable")[-_MAX_KDE_NEURONS:])
                points = features[rows]
                own = self._train[self._order[self._spans[group]]]
                if len(neurons) < own.shape[1]:
                    points = points.take(neurons, axis=1)
                    own = own.take(neurons, axis=1)
                surprise[rows] = _kde_surprise(points, own, means[group, neurons], least_variance)

        self._by_class("Estimating the training set's density", measure, predicted, _OWN_CLASS_ROWS)
        return surprise

    def distance(self, features: Floats, predicted: Ints) -> Floats:
        """Divide the distance to the anchor, the class's nearest training image, by the anchor's to any other class."""
        to_anchor = np.full(len(features), np.nan)
        anchors = np.full(len(features), -1)
        if len(self._spans) == 1:
            return to_anchor
        search = NearestSearch(self._train, self._order)
        count = len(self._train)
        borders = np.full(count, np.nan)

        def find_anchors(group: int, rows: Ints) -> None:
            anchors[rows], to_anchor[rows] = search.nearest(features[rows], self._spans[group])

        def find_borders(group: int, places: Ints) -> None:
            own = self._spans[group]
            points = self._train[self._order[places]]
            others = [span for span in (slice(0, own.start), slice(own.stop, count)) if span.start < span.stop]
            borders[places] = np.min([search.nearest(points, span)[1] for span in others], axis=0)

        self._by_class("Finding the nearest training images", find_anchors, predicted, _OWN_CLASS_ROWS)
        anchor_classes = np.where(np.isin(np.arange(count), anchors), np.repeat(self._classes, self._sizes), -1)
        self._by_class("Measuring the borders between classes", find_borders, anchor_classes, _ALL_CLASS_ROWS)
        return np.asarray(to_anchor / np.maximum(borders[anchors], _TINY))

    def silhouette(self, features: Floats, predicted: Ints) -> Floats:
        """Return minus the silhouette coefficient, so that higher is more surprising."""
        surprise = np.full(len(features), np.nan)
        if len(self._spans) == 1:
            return surprise
        centre = self._train.mean(axis=0, dtype=np.float64)
        # With two more columns, one product gives the squared distances.
        train = np.ones((len(self._train), len(centre) + 2))
        for block in blocks(*train.shape):
            centred = np.subtract(self._train[self._order[block]], centre, out=train[block, :-2])
            train[block, -2] = squared_lengths(centred)

        def measure(group: int, rows: Ints) -> None:
            for block in blocks(len(rows), len(train)):
                points = features[rows[block]] - centre
                squares = np.column_stack([-2 * points, np.ones(len(points)), squared_lengths(points)]) @ train.T
                distances = np.sqrt(np.abs(squares, out=squares), out=squares)
                means = np.add.reduceat(distances, self._starts, axis=1) / self._sizes
                within = means[:, group]
                between = np.delete(means, group, axis=1).min(axis=1)
                surprise[rows[block]] = (within - between) / np.maximum(np.maximum(within, between), _TINY)

        self._by_class("Comparing with the training set", measure, predicted, _ALL_CLASS_ROWS)
        return surprise

    def _by_class(self, stage: str, work: Callable[[int, Ints], None], classes: Ints, most: int) -> None:
        """Give `work` the rows of each class that the training set has, at most `most` at a time."""
        order = np.argsort(classes, kind="stable")
        starts, stops = (np.searchsorted(classes[order], self._classes, side) for side in ("left", "right"))
        tasks = [
            (group, order[start : min(start + most, stop)])
            for group, (first, stop) in enumerate(zip(starts, stops, strict=True))
            for start in range(first, stop, most)
        ]
        done, total = 0, int((stops - starts).sum())

        def report(task: tuple[int, Ints]) -> None:
            nonlocal done
            self._progress(stage, done := done + len(task[1]), total)

        in_threads(lambda task: work(*task), tasks, report)


def _kde_surprise(points: Floats, train: Floats, centre: Floats, least_variance: float) -> Floats:
    """Return minus the log density of a Gaussian kernel estimate with Scott's bandwidth. `centre` is `train`'s mean.

    Its covariance takes float64. The rest takes float32 if the activations do, and is about as exact as they are.
    """
    count, width = train.shape
    narrowing = count ** (-2 / (width + 4))
    parts = (train[block] - centre for block in blocks(count, width))
    scatter = sum((part.T @ part for part in parts), np.zeros((width, width)))
    whitening, log_volume = _whitening(scatter * (narrowing / (count - 1)), least_variance * narrowing)
    largest_value = max(float(points.max()), -float(points.min()), np.abs(centre).max())
    kind = np.result_type(points, train, np.float32 if largest_value < _MAX_IN_FLOAT32 else np.float64)
    whitening = whitening.astype(kind)
    centre = centre.astype(kind)
    # With one more column, one product gives each kernel's exponent, but for the point's own squared length.
    kernels = np.empty((count, width + 1), kind)
    kernels[:, -1] = squared_lengths(np.matmul(train - centre, whitening, out=kernels[:, :-1])) / -2
    surprise = np.full(len(points), np.log(count) + width / 2 * np.log(2 * np.pi) + log_volume)
    # Used again for each block, since fresh memory costs as much as the sums do.
    room = np.empty((len(points[next(blocks(len(points), count))]), count), kind)
    ones = np.ones(count, kind)
    floor = np.full(count, _MIN_EXPONENT, kind)
    for block in blocks(len(points), count):
        whitened = np.ones((len(points[block]), width + 1), kind)
        surprise[block] += squared_lengths(np.matmul(points[block] - centre, whitening, out=whitened[:, :-1])) / 2
        # In logs throughout: far from the training set the density itself underflows.
        exponents = np.matmul(whitened, kernels.T, out=room[: len(whitened)])
        exponents -= (largest := exponents.max(axis=1))[:, None]
        np.exp(np.maximum(exponents, floor, out=exponents), out=exponents)
        surprise[block] -= largest + np.log(exponents @ ones, dtype=np.float64)
    return surprise


def _whitening(covariance: Floats, least_variance: float) -> tuple[Floats, float]:
    """Return the matrix that gives every direction variance one, and the log of the volume that it divides by."""
    try:
        # Far cheaper than eigenvalues, and it fails just where one is too small.
        np.linalg.cholesky(covariance - least_variance * np.eye(len(covariance)))
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(covariance)
        spreads = np.sqrt(np.maximum(variances, least_variance))
        return axes / spreads, float(np.log(spreads).sum())
    factor = np.linalg.cholesky(covariance).T
    return dtrtri(factor)[0], float(np.log(factor.diagonal()).sum())


class LSA(FixedScores):
    """The score is minus the log density of the item's activations among training images of its predicted class.

    This is likelihood-based surprise adequacy. The density is a Gaussian kernel estimate over the 300 neurons of the
    last hidden layer that vary most in that class.

    It needs the on-demand signal "surprise", (N, 3), and so the model and its training set. It has no options. The
    scores, (N,), have no bounds.

    References:
        Kim, Feldt and Yoo, "Guiding Deep Learning System Testing Using Surprise Adequacy", ICSE, 2019.
    """

    name = "lsa"
    summary = "How unlikely the activations are among training images of the predicted class"
    needs = ("surprise",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["surprise"][:, LIKELIHOOD]


class DSA(FixedScores):
    """The score is the distance to the predicted class's training images, relative to that class's border.

    This is distance-based surprise adequacy. The anchor is the nearest training image of the predicted class, by the
    last hidden layer's activations. The item's distance to the anchor is divided by the anchor's distance to the
    nearest training image of another class.

    It needs the on-demand signal "surprise", (N, 3), and so the model and its training set. It has no options. The
    scores, (N,), are 0 or more.

    References:
        Kim, Feldt and Yoo, "Guiding Deep Learning System Testing Using Surprise Adequacy", ICSE, 2019.
    """

    name = "dsa"
    summary = "Distance to the predicted class's training images, relative to that class's border"
    needs = ("surprise",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["surprise"][:, DISTANCE]


class Silhouette(FixedScores):
    """The score is minus the silhouette coefficient, so an item that lies nearer to another class comes first.

    Let a be the item's mean distance to the training images of its predicted class, by the last hidden layer's
    activations, and b the least such mean of any other class. The score is (a - b) / max(a, b).

    It needs the on-demand signal "surprise", (N, 3), and so the model and its training set. It has no options. The
    scores, (N,), run from -1 to 1.

    References:
        Ma, Papadakis, Tsakmalis, Cordy and Le Traon, "Test Selection for Deep Learning Systems", ACM TOSEM, 2021.
    """

    name = "silhouette"
    summary = "How much nearer the training images of another class are (minus the silhouette)"
    needs = ("surprise",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["surprise"][:, SILHOUETTE]
