"""This selector does differential testing: it looks for items on which other models outvote the one under test."""

import numpy as np

from failrank.ranking.selector import FixedScores, Signals
from failrank.ranking.uncertainty import top_probability
from failrank.records import Floats


class Disagreement(FixedScores):
    """The score is the lead of the strongest other class in a majority vote, as a share of all votes.

    As in DeepXplore, the majority stands in for the true label. The model's own vote counts too, and its doubt breaks
    ties.

    It needs the probabilities, (N, C), and the on-demand signal "votes", (N, M), and so M ≥ 1 retrained versions or
    further models. It has no options. The scores, (N,), run from -1 to 1.

    References:
        Pei, Cao, Yang and Jana, "DeepXplore: Automated Whitebox Testing of Deep Learning Systems", SOSP, 2017.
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
