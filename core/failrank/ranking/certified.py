"""The certified radius as a selector."""

import numpy as np

from failrank.ranking.selector import FixedScores, Signals
from failrank.ranking.uncertainty import closeness
from failrank.records import Floats


class CertifiedRadius(FixedScores):
    """The shortlist scores above 1, the least radius first. The rest follow by `margin`."""

    name = "certified_radius"
    summary = "The least proved distance to another prediction, among the closest calls"
    needs = ("probabilities", "radius")

    def _measure(self, signals: Signals) -> Floats:
        radii = signals.on_demand["radius"].astype(np.float64)
        return np.where(np.isnan(radii), closeness(signals.probs), 1 + 1 / (1 + 255 * radii))
