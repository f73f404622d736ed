"""Selectors that look at the model's probabilities alone, and the random baseline."""

import numpy as np
from scipy.special import entr

from failrank.ranking.selector import FixedScores, Signals
from failrank.records import Floats, Ints, by_chunks


def gini(probs: Floats) -> Floats:
    """One minus the sum of squared probabilities: (N, C) to (N,)."""
    impurity: Floats = 1 - np.einsum("nc,nc->n", probs, probs, dtype=np.float64)
    return impurity


def top_probability(probs: Floats) -> Floats:
    return np.asarray(probs.max(axis=1), dtype=np.float64)


def closeness(probs: Floats) -> Floats:
    """One minus the gap between the top two probabilities."""
    second, first = by_chunks(lambda some: np.partition(some, -2, axis=1)[:, -2:].copy(), probs).T
    return 1 - np.asarray(first - second, dtype=np.float64)


class DeepGini(FixedScores):
    """Feng et al., "DeepGini", ISSTA 2020."""

    name = "deepgini"
    summary = "Gini impurity of the model's probabilities"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        return gini(signals.probs)


class MaxP(FixedScores):
    name = "maxp"
    summary = "One minus the model's top probability"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        return 1 - top_probability(signals.probs)


class Margin(FixedScores):
    name = "margin"
    summary = "One minus the gap between the top two probabilities"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        return closeness(signals.probs)


class Entropy(FixedScores):
    name = "entropy"
    summary = "Entropy of the model's probabilities, in nats"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        return by_chunks(lambda probs: entr(probs).sum(axis=1, dtype=np.float64), signals.probs)


class MCP(FixedScores):
    """Shen et al., "Multiple-Boundary Clustering and Prioritization", ASE 2020.

    An item's boundary is its first and second class. Each round takes the closest call left on every boundary.
    """

    name = "mcp"
    summary = "The closest calls between two classes, taking every pair of classes in turn"
    needs = ("probabilities",)

    def _measure(self, signals: Signals) -> Floats:
        count, classes = signals.probs.shape
        rows, first = np.arange(count), signals.predicted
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
    name = "random"
    summary = "A seeded random order"
    needs = ()
    uses_seed = True

    def _measure(self, signals: Signals) -> Floats:
        return np.random.default_rng(self.options.seed).random(len(signals.probs))
