"""These selectors spread their picks for retraining. Each label, and each pick, is a centre to stay away from."""

from abc import abstractmethod

import numpy as np

from failrank.ranking.selector import Options, Selector, Signals, top_rows
from failrank.records import UNANSWERED, Floats, Ints, Mask

# Each pick costs a pass over the pool. Further down a queue, items follow by their score after these.
MAX_PICKS = 1000
_CHUNK_VALUES = 4_000_000


class _Spreading(Selector[None]):
    """Such a selector picks one item at a time, and revises the other scores after each pick."""

    refit_growth = None

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._lengths: Floats = np.zeros(len(signals.probs))  # Squared, of the vectors that `_products` multiplies.
        self._centres = np.zeros(len(signals.probs), dtype=bool)
        self._squares = np.full(len(signals.probs), np.inf)  # To the nearest centre.

    @abstractmethod
    def _products(self, centres: Ints) -> Floats:
        """Return the inner products of every item with the centres, (N, centres)."""

    def _squares_to(self, centres: Ints) -> Floats:
        nearest = np.full(len(self._lengths), np.inf)
        step = max(_CHUNK_VALUES // len(nearest), 1)
        for start in range(0, len(centres), step):
            chunk = centres[start : start + step]
            nearest = np.minimum(nearest, (self._lengths[chunk] - 2 * self._products(chunk)).min(axis=1))
        nearest[centres] = -np.inf  # Exactly zero, whatever the rounding.
        return np.asarray(np.maximum(nearest + self._lengths, 0))

    def _follow(self, labels: Ints) -> None:
        centres = labels != UNANSWERED
        if (self._centres & ~centres).any():
            self._centres, self._squares = np.zeros_like(centres), np.full(len(centres), np.inf)
        self._squares = np.minimum(self._squares, self._squares_to(np.flatnonzero(centres & ~self._centres)))
        self._centres = centres

    def pick(self, scores: Floats, among: Mask, n: int) -> tuple[Ints, Floats]:
        rows = np.flatnonzero(among)
        picks: list[int] = []
        picked_at: list[float] = []
        squares = self._squares
        while len(picks) < min(n, MAX_PICKS) and len(rows):
            picks.append(int(rows[scores[rows].argmax()]))
            picked_at.append(scores[picks[-1]])
            rows = rows[rows != picks[-1]]
            before = squares
            squares = np.minimum(squares, self._squares_to(np.array(picks[-1:])))
            scores = self._after_pick(scores, picked_at[-1], before, squares)
        queue = np.concatenate([np.array(picks, dtype=np.int64), top_rows(scores, rows, n - len(picks))])
        scores = scores.copy()
        scores[picks] = picked_at
        # With no label, the first pick is scored on another scale. This keeps the queue's scores falling.
        scores[queue] = np.maximum.accumulate(scores[queue][::-1])[::-1]
        return queue, scores

    @abstractmethod
    def _after_pick(self, scores: Floats, picked_at: float, before: Floats, after: Floats) -> Floats:
        """Return the scores once a pick has cut the squared distances from `before` to `after`."""


class KCenter(_Spreading):
    """The score is the distance to the nearest labeled or queued item, in the model's features.

    This is the greedy core-set method: each pick is the item farthest from all labels and earlier picks. With no label,
    it starts farthest from the mean. The first 1,000 places of a queue are picked one by one.

    It needs the on-demand signal "features", (N, F), for which the context stands in where the model cannot run. It has
    no options. The scores, (N,), are 0 or more.

    References:
        Sener and Savarese, "Active Learning for Convolutional Neural Networks: A Core-Set Approach", ICLR, 2018.
    """

    name = "kcenter"
    summary = "Distance from the nearest labeled or queued image, in the model's features"
    needs = ("features",)

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        features = signals.on_demand["features"]
        self._features = (features - features.mean(axis=0, dtype=np.float64)).astype(np.float32)
        self._lengths = _squared_lengths(self._features)

    def _products(self, centres: Ints) -> Floats:
        return np.asarray(self._features @ self._features[centres].T)

    def scores(self, labels: Ints, fit: None) -> Floats:
        self._follow(labels)
        return np.sqrt(self._squares if self._centres.any() else self._lengths)

    def _after_pick(self, scores: Floats, picked_at: float, before: Floats, after: Floats) -> Floats:
        return np.sqrt(after)


class BADGE(_Spreading):
    """This selector draws items whose gradients are large, and unlike those of the labeled and queued items.

    An item's gradient is that of the loss in the last layer, if its predicted class were true. The draw is k-means++ on
    these, and with no label it starts from the largest.

    The draw is a race. Each item waits an exponential time that passes at the rate of its squared distance, so the next
    to finish is drawn in proportion to that. The score is one over the time at which it would finish.

    It needs the probabilities, (N, C), and the on-demand signal "features", (N, F), for which the context stands in
    where the model cannot run. The scores, (N,), are 0 or more, and depend on `options.seed`.

    References:
        Ash, Zhang, Krishnamurthy, Langford and Agarwal, "Deep Batch Active Learning by Diverse, Uncertain Gradient
            Lower Bounds", ICLR, 2020.
    """

    name = "badge"
    summary = "A random draw that favours large gradients unlike those of labeled or queued images"
    needs = ("features", "probabilities")
    uses_seed = True

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._features = signals.on_demand["features"].astype(np.float32)
        self._errors = signals.probs.astype(np.float32)
        self._errors[np.arange(len(self._errors)), signals.predicted] -= 1
        self._lengths = _squared_lengths(self._features) * _squared_lengths(self._errors)
        # Draws are dealt by gradient size and not by row, so the order of the pool does not matter.
        self._places = np.argsort(np.argsort(self._lengths, kind="stable"))

    def _products(self, centres: Ints) -> Floats:
        # A gradient is an outer product, so the (N, C × D) matrix of them is never made.
        return np.asarray((self._features @ self._features[centres].T) * (self._errors @ self._errors[centres].T))

    def scores(self, labels: Ints, fit: None) -> Floats:
        self._follow(labels)
        return self._race(self._squares) if self._centres.any() else self._lengths

    def _race(self, squares: Floats) -> Floats:
        random = np.random.default_rng([self.options.seed, int(self._centres.sum())])
        return np.asarray(squares / random.exponential(size=len(squares))[self._places])

    def _after_pick(self, scores: Floats, picked_at: float, before: Floats, after: Floats) -> Floats:
        if np.isinf(before).all():
            return self._race(after)
        # The rest of each wait stretches by before / after. With t = 1 / score, t' = now + (t - now) * that.
        stretched = scores * after + (picked_at - scores) * before
        return np.divide(picked_at * scores * after, stretched, out=np.zeros_like(after), where=stretched > 0)


def _squared_lengths(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("nd,nd->n", vectors, vectors, dtype=np.float64))
