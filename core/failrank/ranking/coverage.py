"""Neuron coverage of single items: DeepXplore's NC, Ma et al.'s ANC, and DeepGauge's KMNC, NBC and SNAC.

Activations come a batch at a time, as one (B, neurons) array for each layer, and none is kept.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from failrank.ranking.selector import FixedScores, Signals
from failrank.records import Floats, Mask

ADDITIONAL, SECTIONS, BOUNDARY, STRONG = range(4)
ACTIVE_ABOVE = 0.2
SECTION_COUNT = 1000


def active_neurons(layers: Sequence[Floats]) -> Mask:
    """Where a neuron passes the threshold, once each image's layer is scaled to run from zero to one."""
    heights = [layer - layer.min(axis=1, keepdims=True) for layer in layers]
    return np.hstack([height > ACTIVE_ABOVE * height.max(axis=1, keepdims=True) for height in heights])


def measure_activity(layers: Sequence[Floats]) -> Floats:
    """The "activity" signal, (B,)."""
    return np.asarray(active_neurons(layers).mean(axis=1))


class TrainingRanges:
    """What each neuron did on the training set."""

    def __init__(self, batches: Iterable[Sequence[Floats]]) -> None:
        self._low, self._high, self._was_active = np.array(np.inf), np.array(-np.inf), np.array(False)
        for layers in batches:
            values = np.hstack(layers)
            self._low = np.minimum(self._low, values.min(axis=0))
            self._high = np.maximum(self._high, values.max(axis=0))
            self._was_active = self._was_active | active_neurons(layers).any(axis=0)

    def measure(self, layers: Sequence[Floats]) -> Floats:
        """The "coverage" signal, (B, 4). A value at the very end of a range, such as a ReLU's zero, is inside it."""
        values = np.hstack(layers)
        above, below = values > self._high, values < self._low
        outside = (above | below).mean(axis=1)
        additional = (active_neurons(layers) & ~self._was_active).mean(axis=1)
        # One image hits one section of every neuron that is in range, and one of the two corners of any other.
        return np.column_stack([additional, (1 - outside) / SECTION_COUNT, outside / 2, above.mean(axis=1)])


class NC(FixedScores):
    name = "nc"
    summary = "The share of neurons that the image activates"
    needs = ("activity",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["activity"]


class ANC(FixedScores):
    name = "anc"
    summary = "The share of neurons that it activates and no training image did"
    needs = ("coverage",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["coverage"][:, ADDITIONAL]


class KMNC(FixedScores):
    name = "kmnc"
    summary = "The share of sections of the neurons' training ranges that it hits"
    needs = ("coverage",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["coverage"][:, SECTIONS]


class NBC(FixedScores):
    name = "nbc"
    summary = "The share of the neurons' training limits, high and low, that it passes"
    needs = ("coverage",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["coverage"][:, BOUNDARY]


class SNAC(FixedScores):
    name = "snac"
    summary = "The share of neurons that it drives above their training maximum"
    needs = ("coverage",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["coverage"][:, STRONG]
