"""These selectors look at the model's probabilities alone. The random baseline is here too."""

import numpy as np
from scipy.special import entr

from failrank.ranking.selector import FixedScores, Signals
from failrank.records import Floats, Ints, by_chunks


def gini(probs: Floats) -> Floats:
    """Return one minus the sum of the squared probabilities, (N,), of probabilities (N, C)."""
    impurity: Floats = 1 - np.einsum("nc,nc->n", probs, probs, dtype=np.float64)
    return impurity


def top_probability(probs: Floats) -> Floats:
    return np.asarray(probs.max(axis=1), dtype=np.float64)


def closeness(probs: Floats) -> Floats:
    """Return one minus the gap between each row's top two probabilities."""
    second, first = by_chunks(lambda some: np.partition(some, -2, axis=1)[:, -2:].copy(), probs).T
    return 1 - np.asarray(first - second, dtype=np.float64)


class DeepGini(FixedScores):
    """The score is the Gini impurity of the model's probabilities, 1 - Σ p².

    That is the chance that two classes drawn from the probabilities differ.

    It needs only the probabilities, (N, C), and has no options. The scores, (N,), run from 0 to 1 - 1/C.

    References:
        Feng, Shi, Gao, Wan, Fang and Chen, "DeepGini: Prioritizing Massive Tests to Enhance the Robustness of Deep
            Neural Networks", ISSTA, 2020.
    """

    name = "deepgini"
    summary = "Gini impurity of the model's probabilities"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        return gini(signals.probs)


class MaxP(FixedScores):
    """The score is one minus the model's top probability, so the least confident items come first.

    For a calibrated model, that is the chance that it is wrong.

    It needs only the probabilities, (N, C), and has no options. The scores, (N,), run from 0 to 1 - 1/C.

    References:
        Ma, Papadakis, Tsakmalis, Cordy and Le Traon, "Test Selection for Deep Learning Systems", ACM TOSEM, 2021.
    """

    name = "maxp"
    summary = "One minus the model's top probability"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        return 1 - top_probability(signals.probs)


class Margin(FixedScores):
    """The score is one minus the gap between the top two probabilities, so the closest calls come first.

    This is margin sampling. It favours items near the border between two classes, however many others there are.

    It needs only the probabilities, (N, C), and has no options. The scores, (N,), run from 0 to 1.

    References:
        Settles, "Active Learning Literature Survey", University of Wisconsin-Madison, 2009.
    """

    name = "margin"
    summary = "One minus the gap between the top two probabilities"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        return closeness(signals.probs)


class Entropy(FixedScores):
    """The score is the entropy of the model's probabilities, -Σ p ln p.

    Every class counts, so it favours items whose probability is spread over many.

    It needs only the probabilities, (N, C), and has no options. The scores, (N,), run from 0 to ln C.

    References:
        Settles, "Active Learning Literature Survey", University of Wisconsin-Madison, 2009.
    """

    name = "entropy"
    summary = "Entropy of the model's probabilities, in nats"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        return by_chunks(lambda probs: entr(probs).sum(axis=1, dtype=np.float64), signals.probs)


class MCP(FixedScores):
    """This selector takes the closest calls between two classes, from every pair of classes in turn.

    An item's boundary is its first and second class, and its ratio is the second probability over the first. Each round
    takes the item with the highest ratio left on every boundary. The score is 1 / (round + 2 - ratio), with rounds
    counted from 0, so an earlier round never scores lower.

    It needs only the probabilities, (N, C), and has no options. The scores, (N,), lie above 0 and reach 1 at most.

    References:
        Shen, Li, Chen, Han, Zhou and Xu, "Multiple-Boundary Clustering and Prioritization to Promote Neural Network
            Retraining", ASE, 2020.
    """

    name = "mcp"
    summary = "The closest calls between two classes, taking every pair of classes in turn"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        count, classes = signals.probs.shape
        rows = np.arange(count)
        first = signals.predicted
        second = by_chunks(_second_class, signals.probs)
        ratio = signals.probs[rows, second] / top_probability(signals.probs)
        boundary = first * classes + second
        order = np.lexsort((-ratio, boundary))
        rounds = np.empty(count)
        rounds[order] = rows - np.searchsorted(boundary[order], boundary[order])
        scores: Floats = 1 / (rounds + 2 - ratio)
        return scores


def _second_class(probs: Floats) -> Ints:
    others = probs.copy()
    others[np.arange(len(others)), others.argmax(axis=1)] = -1
    return np.asarray(others.argmax(axis=1))


class Random(FixedScores):
    """The score is a uniform random number, so the queue is a random sample of the pool.

    It is the baseline, and the only selector whose labels can judge the others. It needs no signal. The scores, (N,),
    run from 0 to 1 and follow from `options.seed`.
    """

    name = "random"
    summary = "A seeded random order"
    needs = ()
    uses_seed = True

    def _measure(self, signals: Signals) -> Floats:
        return np.random.default_rng(self.options.seed).random(len(signals.probs))
