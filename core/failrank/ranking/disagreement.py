"""Differential testing as a selector: where other models outvote the one under test."""

import numpy as np

from failrank.ranking.selector import FixedScores, Signals
from failrank.ranking.uncertainty import top_probability
from failrank.records import Floats


class Disagreement(FixedScores):
    """Pei et al., "DeepXplore", SOSP 2017, label by majority vote. The model's own vote counts too.

    The score is the lead of the strongest other class, as a share of all votes. The model's doubt breaks ties.
    """

    name = "disagreement"
    summary = "How far other versions and models outvote the prediction"
    needs = ("probabilities", "votes")

    def _measure(self, signals: Signals) -> Floats:
        votes = signals.on_demand["votes"]  # (N, other models)
        against = votes != signals.predicted[:, None]
        rival = np.max([(against & (votes == column[:, None])).sum(axis=1) for column in votes.T], axis=0)
        lead = rival - (1 + (~against).sum(axis=1))
        return np.asarray((lead + 1 - top_probability(signals.probs)) / (votes.shape[1] + 1))
