"""Selectors that look at the model's probabilities alone, and the random baseline."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import entr

from failrank.ranking.selector import Selector, Signal, Signals
from failrank.records import Floats, Ints


def gini(probs: Floats) -> Floats:
    """One minus the sum of squared probabilities: (N, C) to (N,)."""
    impurity: Floats = 1 - np.einsum("nc,nc->n", probs, probs, dtype=np.float64)
    return impurity


class FixedScores(Selector[None]):
    """A selector whose scores no label changes."""

    needs: ClassVar[tuple[Signal, ...]] = ("probabilities",)

    def __init__(self, signals: Signals, seed: int) -> None:
        super().__init__(signals, seed)
        self._scores = self._measure(signals.probs)

    @abstractmethod
    def _measure(self, probs: Floats) -> Floats: ...

    def fit(self, labels: Ints) -> None:
        return None

    def scores(self, labels: Ints, fit: None) -> Floats:
        return self._scores


class DeepGini(FixedScores):
    """Feng et al., "DeepGini", ISSTA 2020."""

    name = "deepgini"
    summary = "Gini impurity of the model's probabilities"

    def _measure(self, probs: Floats) -> Floats:
        return gini(probs)


class MaxP(FixedScores):
    name = "maxp"
    summary = "One minus the model's top probability"

    def _measure(self, probs: Floats) -> Floats:
        return 1 - np.asarray(probs.max(axis=1), dtype=np.float64)


class Margin(FixedScores):
    name = "margin"
    summary = "One minus the gap between the top two probabilities"

    def _measure(self, probs: Floats) -> Floats:
        second, first = np.partition(probs, -2, axis=1)[:, -2:].T
        return 1 - np.asarray(first - second, dtype=np.float64)


class Entropy(FixedScores):
    name = "entropy"
    summary = "Entropy of the model's probabilities, in nats"

    def _measure(self, probs: Floats) -> Floats:
        return np.asarray(entr(probs).sum(axis=1, dtype=np.float64))


class Random(FixedScores):
    name = "random"
    summary = "A seeded random order"
    needs = ()

    def _measure(self, probs: Floats) -> Floats:
        return np.random.default_rng(self.seed).random(len(probs))
