"""These selectors score an item by the neuron coverage that it reaches alone.

Activations come a batch at a time, as one (B, neurons) array for each layer, and none is stored.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from failrank.ranking.selector import FixedScores, Signals
from failrank.records import Floats, Mask

ADDITIONAL, SECTIONS, BOUNDARY, STRONG = range(4)
ACTIVE_ABOVE = 0.2
SECTION_COUNT = 1000


def active_neurons(layers: Sequence[Floats]) -> Mask:
    """Mark the neurons that pass the threshold, once each image's layer is scaled to run from zero to one."""
    heights = [layer - layer.min(axis=1, keepdims=True) for layer in layers]
    return np.hstack([height > ACTIVE_ABOVE * height.max(axis=1, keepdims=True) for height in heights])


def measure_activity(layers: Sequence[Floats]) -> Floats:
    """Return the "activity" signal, (B,)."""
    return np.asarray(active_neurons(layers).mean(axis=1))


class TrainingRanges:
    """This records each neuron's range on the training set, and whether it was ever active there."""

    def __init__(self, batches: Iterable[Sequence[Floats]]) -> None:
        self._low = np.array(np.inf)
        self._high = np.array(-np.inf)
        self._was_active = np.array(False)
        for layers in batches:
            values = np.hstack(layers)
            self._low = np.minimum(self._low, values.min(axis=0))
            self._high = np.maximum(self._high, values.max(axis=0))
            self._was_active = self._was_active | active_neurons(layers).any(axis=0)

    def measure(self, layers: Sequence[Floats]) -> Floats:
        """Return the "coverage" signal, (B, 4). A value at a range's very end, such as a ReLU's zero, is inside it."""
        values = np.hstack(layers)
        above = values > self._high
        below = values < self._low
        outside = (above | below).mean(axis=1)
        additional = (active_neurons(layers) & ~self._was_active).mean(axis=1)
        # One image hits one section of every neuron that is in range, and one of the two corners of any other.
        return np.column_stack([additional, (1 - outside) / SECTION_COUNT, outside / 2, above.mean(axis=1)])


class NC(FixedScores):
    """The score is neuron coverage: the share of the model's neurons that the image activates.

    A neuron is active above 0.2, once its layer is scaled to run from 0 to 1 for that image. Pei et al. define the
    measure for a test set, and Ma et al. for one image.

    It needs the on-demand signal "activity", (N,), and so the model. It has no options. The scores, (N,), run from 0 to
    1.

    References:
        Pei, Cao, Yang and Jana, "DeepXplore: Automated Whitebox Testing of Deep Learning Systems", SOSP, 2017.
        Ma, Papadakis, Tsakmalis, Cordy and Le Traon, "Test Selection for Deep Learning Systems", ACM TOSEM, 2021.
    """

    name = "nc"
    summary = "The share of neurons that the image activates"
    needs = ("activity",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["activity"]


class ANC(FixedScores):
    """The score is the share of neurons that the image activates and no training image did.

    This is additional neuron coverage. A neuron counts as active as it does for `nc`.

    It needs the on-demand signal "coverage", (N, 4), and so the model and its training set. It has no options. The
    scores, (N,), run from 0 to 1.

    References:
        Ma, Papadakis, Tsakmalis, Cordy and Le Traon, "Test Selection for Deep Learning Systems", ACM TOSEM, 2021.
    """

    name = "anc"
    summary = "The share of neurons that it activates and no training image did"
    needs = ("coverage",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["coverage"][:, ADDITIONAL]


class KMNC(FixedScores):
    """The score is the share of sections of the neurons' training ranges that the image hits.

    This is k-multisection neuron coverage, with 1,000 sections a range. One image hits one section of each neuron that
    is in range, so the order is the reverse of `nbc`'s.

    It needs the on-demand signal "coverage", (N, 4), and so the model and its training set. It has no options. The
    scores, (N,), run from 0 to 0.001.

    References:
        Ma, Juefei-Xu, Zhang et al., "DeepGauge: Multi-Granularity Testing Criteria for Deep Learning Systems", ASE,
            2018.
    """

    name = "kmnc"
    summary = "The share of sections of the neurons' training ranges that it hits"
    needs = ("coverage",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["coverage"][:, SECTIONS]


class NBC(FixedScores):
    """The score is the share of the neurons' training limits, high and low, that the image passes.

    This is neuron boundary coverage. One image can pass only one of a neuron's two limits.

    It needs the on-demand signal "coverage", (N, 4), and so the model and its training set. It has no options. The
    scores, (N,), run from 0 to 0.5.

    References:
        Ma, Juefei-Xu, Zhang et al., "DeepGauge: Multi-Granularity Testing Criteria for Deep Learning Systems", ASE,
            2018.
    """

    name = "nbc"
    summary = "The share of the neurons' training limits, high and low, that it passes"
    needs = ("coverage",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["coverage"][:, BOUNDARY]


class SNAC(FixedScores):
    """The score is the share of neurons that the image drives above their maximum on the training set.

    This is strong neuron activation coverage. Unlike `nbc`, it ignores the low limits.

    It needs the on-demand signal "coverage", (N, 4), and so the model and its training set. It has no options. The
    scores, (N,), run from 0 to 1.

    References:
        Ma, Juefei-Xu, Zhang et al., "DeepGauge: Multi-Granularity Testing Criteria for Deep Learning Systems", ASE,
            2018.
    """

    name = "snac"
    summary = "The share of neurons that it drives above their training maximum"
    needs = ("coverage",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["coverage"][:, STRONG]
