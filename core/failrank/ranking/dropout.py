"""These selectors measure how far the model's output varies when it runs many times with dropout on."""

import numpy as np
from scipy.special import entr

from failrank.ranking.selector import FixedScores, Signals
from failrank.ranking.uncertainty import top_probability
from failrank.records import Floats

VARIANCE, VOTE_ENTROPY, MEAN_ENTROPY, INFORMATION = range(4)
_MAX_TIE_BREAK = 1e-6


def summarise_passes(passes: Floats) -> Floats:
    """Reduce probabilities (passes, N, C) to the "dropout" signal, (N, 4)."""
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


def ties_to_less_sure(scores: Floats, probs: Floats) -> Floats:
    """Raise each score by the model's doubt, but by too little to pass the next higher score."""
    values, which = np.unique(scores.astype(np.float64), return_inverse=True)
    room = np.minimum(np.diff(values, append=np.inf), _MAX_TIE_BREAK)
    raised: Floats = values[which] + room[which] * (1 - top_probability(probs))
    return raised


class Variance(FixedScores):
    """The score is the variance of each class's probability over the dropout passes, averaged over the classes.

    It needs the on-demand signal "dropout", (N, 4). That signal comes from running the model `options.passes` times
    with dropout on. The scores are (N,).

    References:
        Ma, Papadakis, Tsakmalis, Cordy and Le Traon, "Test Selection for Deep Learning Systems", ACM TOSEM, 2021.
    """

    name = "var"
    summary = "Variance of the probabilities under dropout"
    needs = ("dropout",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["dropout"][:, VARIANCE]


class WeightedVariance(FixedScores):
    """The score is `var`'s divided by the model's top probability, which raises the less confident items.

    It needs the on-demand signal "dropout", (N, 4), and the probabilities, (N, C). That signal comes from running the
    model `options.passes` times with dropout on. The scores are (N,).

    References:
        Ma, Papadakis, Tsakmalis, Cordy and Le Traon, "Test Selection for Deep Learning Systems", ACM TOSEM, 2021.
    """

    name = "weighted_var"
    summary = "Variance under dropout, divided by the top probability"
    needs = ("dropout", "probabilities")

    def _measure(self, signals: Signals) -> Floats:
        return np.asarray(signals.on_demand["dropout"][:, VARIANCE] / top_probability(signals.probs))


class KL(FixedScores):
    """The score is the entropy of the dropout passes' votes, where each pass votes for its likeliest class.

    The paper takes the lowest Kullback-Leibler divergence of the votes from uniform. That is ln C minus this score, so
    the order is the same. Items on which all passes agree tie at 0.

    It needs the on-demand signal "dropout", (N, 4). That signal comes from running the model `options.passes` times
    with dropout on. The scores are (N,).

    References:
        Ma, Papadakis, Tsakmalis, Cordy and Le Traon, "Test Selection for Deep Learning Systems", ACM TOSEM, 2021.
    """

    name = "kl"
    summary = "How evenly the dropout passes' votes spread over the classes"
    needs = ("dropout",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["dropout"][:, VOTE_ENTROPY]


class VarianceThenMaxP(FixedScores):
    """The score is `var`'s, and among equals the item with the lower top probability comes first.

    A tie is broken by adding at most a millionth, and never enough to pass a higher score.

    It needs the on-demand signal "dropout", (N, 4), and the probabilities, (N, C). That signal comes from running the
    model `options.passes` times with dropout on. The scores are (N,).

    References:
        Ma, Papadakis, Tsakmalis, Cordy and Le Traon, "Test Selection for Deep Learning Systems", ACM TOSEM, 2021.
    """

    name = "var_p"
    summary = "Variance under dropout, with ties going to the less confident"
    needs = ("dropout", "probabilities")

    def _measure(self, signals: Signals) -> Floats:
        return ties_to_less_sure(signals.on_demand["dropout"][:, VARIANCE], signals.probs)


class KLThenMaxP(FixedScores):
    """The score is `kl`'s, and among equals the item with the lower top probability comes first.

    Votes tie often. A tie is broken by adding at most a millionth, and never enough to pass a higher score.

    It needs the on-demand signal "dropout", (N, 4), and the probabilities, (N, C). That signal comes from running the
    model `options.passes` times with dropout on. The scores are (N,).

    References:
        Ma, Papadakis, Tsakmalis, Cordy and Le Traon, "Test Selection for Deep Learning Systems", ACM TOSEM, 2021.
    """

    name = "kl_p"
    summary = "Spread of the dropout passes' votes, with ties going to the less confident"
    needs = ("dropout", "probabilities")

    def _measure(self, signals: Signals) -> Floats:
        return ties_to_less_sure(signals.on_demand["dropout"][:, VOTE_ENTROPY], signals.probs)


class MeanEntropy(FixedScores):
    """The score is the entropy of the dropout passes' mean probabilities, in nats.

    It is high both where the passes disagree and where each of them is unsure.

    It needs the on-demand signal "dropout", (N, 4). That signal comes from running the model `options.passes` times
    with dropout on. The scores are (N,).

    References:
        Gal, Islam and Ghahramani, "Deep Bayesian Active Learning with Image Data", ICML, 2017.
    """

    name = "mean_entropy"
    summary = "Entropy of the mean probabilities under dropout"
    needs = ("dropout",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["dropout"][:, MEAN_ENTROPY]


class BALD(FixedScores):
    """The score is the entropy of the passes' mean probabilities, less the mean of the passes' entropies.

    This is Bayesian active learning by disagreement. It is high where each dropout pass is sure but they disagree, and
    0 where all give the same probabilities.

    It needs the on-demand signal "dropout", (N, 4). That signal comes from running the model `options.passes` times
    with dropout on. The scores are (N,).

    References:
        Houlsby, Huszár, Ghahramani and Lengyel, "Bayesian Active Learning for Classification and Preference Learning",
            arXiv:1112.5745, 2011.
        Gal, Islam and Ghahramani, "Deep Bayesian Active Learning with Image Data", ICML, 2017.
    """

    name = "bald"
    summary = "The part of the uncertainty that comes from dropout passes disagreeing"
    needs = ("dropout",)

    def _measure(self, signals: Signals) -> Floats:
        return signals.on_demand["dropout"][:, INFORMATION]
