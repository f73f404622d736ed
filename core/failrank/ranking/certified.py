"""This selector ranks by the certified radius."""

import numpy as np

from failrank.ranking.selector import FixedScores, Signals
from failrank.ranking.uncertainty import closeness
from failrank.records import Floats


class CertifiedRadius(FixedScores):
    """The items with the least proved distance to another prediction come first.

    Proofs are slow, so only a shortlist of the closest calls has a radius: the L∞ distance within which CROWN's bounds
    prove that the prediction stands. These score 1 + 1 / (1 + 255 × radius), which is above 1. The rest follow with the
    scores of `margin`.

    It needs the probabilities, (N, C), and the on-demand signal "radius", (N,), and so a model that bounds can follow.
    It has no options. The scores, (N,), run from 0 to 2.

    References:
        Zhang, Weng, Chen, Hsieh and Daniel, "Efficient Neural Network Robustness Certification with General Activation
            Functions", NeurIPS, 2018.
    """

    name = "certified_radius"
    summary = "The least proved distance to another prediction, among the closest calls"
    needs = ("probabilities", "radius")

    def _measure(self, signals: Signals) -> Floats:
        radii = signals.on_demand["radius"].astype(np.float64)
        return np.where(np.isnan(radii), closeness(signals.probs), 1 + 1 / (1 + 255 * radii))
