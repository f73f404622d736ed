"""Uncertainty under dropout, as in Ma et al., "Test Selection for Deep Learning Systems", with BALD beside it."""

import numpy as np
from scipy.special import entr

from failrank.ranking.selector import FixedScores, Signals
from failrank.ranking.uncertainty import top_probability
from failrank.records import Floats

VARIANCE, VOTE_ENTROPY, MEAN_ENTROPY, INFORMATION = range(4)
_MAX_TIE_BREAK = 1e-6


def summarise_passes(passes: Floats) -> Floats:
    """Probabilities (passes, N, C) to the "dropout" signal, (N, 4)."""
    count, items, classes = passes.shape
    passes = passes.astype(np.float64)
    votes = np.zeros((items, classes))
    np.add.at(votes, (np.arange(items), passes.argmax(axis=2)), 1)
    # Sorted, so that equal histograms tie exactly, whichever classes they are over.
    vote_entropy = entr(np.sort(votes, axis=1) / count).sum(axis=1)
    mean_entropy = entr(passes.mean(axis=0)).sum(axis=1)
    information = np.maximum(mean_entropy - entr(passes).sum(axis=2).mean(axis=0), 0)
    columns = [passes.var(axis=0).mean(axis=1), vote_entropy, mean_entropy, information]
    return np.column_stack(columns).astype(np.float32)


def _ties_to_less_sure(scores: Floats, probs: Floats) -> Floats:
    """The scores, raised by too little to pass the next higher one."""
    values, which = np.unique(scores.astype(np.float64), return_inverse=True)
    room = np.minimum(np.diff(values, append=np.inf), _MAX_TIE_BREAK)
    raised: Floats = values[which] + room[which] * (1 - top_probability(probs))
    return raised


class Variance(FixedScores):
    name = "var"
    summary = "Variance of the probabilities under dropout"
    needs = ("dropout",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["dropout"][:, VARIANCE]


class WeightedVariance(FixedScores):
    name = "weighted_var"
    summary = "Variance under dropout, divided by the top probability"
    needs = ("dropout", "probabilities")

    def _measure(self, signals: Signals) -> Floats:
        return np.asarray(signals.on_demand["dropout"][:, VARIANCE] / top_probability(signals.probs))


class KL(FixedScores):
    """The paper takes the lowest divergence of the votes from uniform. That is ln C minus this score."""

    name = "kl"
    summary = "How evenly the dropout passes' votes spread over the classes"
    needs = ("dropout",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["dropout"][:, VOTE_ENTROPY]


class VarianceThenMaxP(FixedScores):
    name = "var_p"
    summary = "Variance under dropout, with ties going to the less confident"
    needs = ("dropout", "probabilities")

    def _measure(self, signals: Signals) -> Floats:
        return _ties_to_less_sure(signals.on_demand["dropout"][:, VARIANCE], signals.probs)


class KLThenMaxP(FixedScores):
    name = "kl_p"
    summary = "Spread of the dropout passes' votes, with ties going to the less confident"
    needs = ("dropout", "probabilities")

    def _measure(self, signals: Signals) -> Floats:
        return _ties_to_less_sure(signals.on_demand["dropout"][:, VOTE_ENTROPY], signals.probs)


class MeanEntropy(FixedScores):
    name = "mean_entropy"
    summary = "Entropy of the mean probabilities under dropout"
    needs = ("dropout",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["dropout"][:, MEAN_ENTROPY]


class BALD(FixedScores):
    """The entropy of the mean, less the mean of the passes' entropies."""

    name = "bald"
    summary = "The part of the uncertainty that comes from dropout passes disagreeing"
    needs = ("dropout",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["dropout"][:, INFORMATION]
