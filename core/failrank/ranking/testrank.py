"""The selector `testrank` learns from the true classes of each item's nearest labeled items."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from failrank.neighbors import nearest
from failrank.ranking.new_classes import NewClasses
from failrank.ranking.pool_graph import PoolGraph
from failrank.ranking.selector import Options, Selector, Signals, top_among
from failrank.records import UNANSWERED, Floats, Ints, by_chunks, is_failure, row_chunks

if TYPE_CHECKING:
    from failrank.ranking.class_gcn import ClassConv

GROWTH = 0.1
# Between fits, a label in a large pool reaches this many of the best items, and those within two hops of it.
SHORTLIST = 1024
# Keeps the log odds finite where the model gives a probability of one.
_LEAST_PROBABILITY = 1e-12
_MAX_LOG_ODDS = 30


@dataclass(frozen=True)
class Trained:
    network: "ClassConv"
    sums: Floats  # (N, 5): the messages that each item received
    weakest: Floats  # (N,): a newer label links to the items to which it is at least this similar
    shortlist: Ints


@dataclass(frozen=True)
class ClassFit:
    labels: Ints  # the labels that it learned from
    scores: Floats  # the whole pool under those labels
    trained: Trained | None  # None without a label


class TestRank(Selector[ClassFit]):
    """The score is a network's chance that the model is wrong, from the true classes of nearby labeled items.

    Each item links to its nearest labeled items in the context, never to itself. A graph convolution sums what their
    classes say of its prediction, and corrects the model's own log odds by that. It starts from weights that suit the
    first label, and trains again once the labels have grown by 10%. With no label, the score is that of `maxp`.

    It needs the probabilities, (N, C), and the context, (N, D), with its neighbours. `options.k` is the number of links
    an item has, and `options.seed` starts the hidden layer. The scores, (N,), run from 0 to 1.

    References:
        Li, Li, Lai, Liu and Xu, "TestRank: Bringing Order into Unlabeled Test Instances for Deep Learning Tasks",
            NeurIPS, 2021. Its network learns only where the model was right and wrong, as `testrank_paper` does.
    """

    name = "testrank"
    summary = "TestRank: a graph network over the true classes of the nearest labeled images"
    refit_growth = GROWTH
    uses_seed = True

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._doubt = by_chunks(_doubt, signals.probs)
        top = signals.probs[np.arange(len(self._doubt)), signals.predicted].astype(np.float32)
        self._own = np.log(self._doubt / np.maximum(top, _LEAST_PROBABILITY))  # The model's log odds of being wrong.
        self._reaches: tuple[Trained | None, dict[int, tuple[Ints, Floats]]] = (None, {})
        self._new_classes = NewClasses(signals, PoolGraph.of(signals)) if signals.lacking else None

    @classmethod
    def import_libraries(cls) -> None:
        import failrank.ranking.class_gcn  # noqa: F401

    def fit(self, labels: Ints) -> ClassFit:
        labeled = np.flatnonzero(labels != UNANSWERED)
        if len(labeled) == 0:
            return ClassFit(labels, _chance(self._own), None)
        from failrank.ranking.class_gcn import ClassConv  # torch-geometric takes seconds to import.

        network = ClassConv(self.options.seed)
        parts = [self._link(network, rows, labeled, labels) for rows in row_chunks(len(labels), 4 * self.options.k)]
        sums, weakest = map(np.concatenate, zip(*parts, strict=True))
        network.learn(sums[labeled], self._own[labeled], is_failure(labels, self.signals.predicted)[labeled])
        scores = _chance(network.log_odds(sums, self._own))
        # The labels until the next fit use up the head of the list.
        shortlist = top_among(scores, labels == UNANSWERED, SHORTLIST + int(GROWTH * len(labeled)))
        return ClassFit(labels, scores, Trained(network, sums, weakest, shortlist))

    def scores(self, labels: Ints, fit: ClassFit) -> Floats:
        scores = self._rescore(labels, fit)
        return self._new_classes.raised(labels, scores) if self._new_classes else scores

    def _rescore(self, labels: Ints, fit: ClassFit) -> Floats:
        """Labels given since the fit add their messages, and those withdrawn take theirs back."""
        changed = np.flatnonzero(labels != fit.labels)
        trained = fit.trained
        # So many changes, as from an import, wait for the fit that they have made due.
        too_many = len(changed) > self.options.k + GROWTH * np.count_nonzero(fit.labels != UNANSWERED)
        if trained is None or len(changed) == 0 or too_many:
            return fit.scores
        if self._reaches[0] is not trained:
            self._reaches = (trained, {})
        known = self._reaches[1]
        known.update({row: self._reach(row, trained) for row in changed.tolist() if row not in known})
        reached, similarities = zip(*(known[row] for row in changed.tolist()), strict=True)
        rows, receivers = np.unique(np.concatenate(reached), return_inverse=True)
        edges = np.stack([np.repeat(np.arange(len(changed)), list(map(len, reached))), receivers])
        similarity = np.concatenate(similarities)
        sums = trained.sums[rows]
        for sign, classes in ((1, labels[changed]), (-1, fit.labels[changed])):
            if (sent := (classes != UNANSWERED)[edges[0]]).any():
                sums += sign * self._send(trained.network, changed, classes, rows, edges[:, sent], similarity[sent])
        scores = fit.scores.copy()
        scores[rows] = _chance(trained.network.log_odds(np.maximum(sums, 0), self._own[rows]))
        return scores

    def _link(self, network: "ClassConv", part: slice, labeled: Ints, labels: Ints) -> tuple[Floats, Floats]:
        """Return the messages that these items get from their k nearest labels, and the k-th's similarity, or 0."""
        k = self.options.k
        rows = np.arange(part.start, part.stop)
        found, similarities = nearest(self.signals.context[part], self.signals.context[labeled], k + 1)
        # An item that saw its own label would teach the network to copy it.
        linked = labeled[found] != rows[:, None]
        linked[linked.all(axis=1), k:] = False
        linked &= similarities > 0
        weakest = similarities.min(axis=1, where=linked, initial=1) * (linked.sum(axis=1) == k)
        edges = np.stack([found[linked], np.repeat(np.arange(len(rows)), linked.sum(axis=1))])
        return self._send(network, labeled, labels[labeled], rows, edges, similarities[linked]), weakest

    def _reach(self, row: int, trained: Trained) -> tuple[Ints, Floats]:
        """Return the items that have this one among their nearest labels, and their similarities to it."""
        context = self.signals.context
        if self.signals.is_large:
            near = self.signals.neighbors[row]
            rows = np.unique(np.concatenate([trained.shortlist, near, self.signals.neighbors[near].ravel()]))
            context = context[rows]
        else:
            rows = np.arange(len(context))
        # Not BLAS, whose idle threads would spin while torch's need the cores.
        similarity = np.einsum("nd,d->n", context, self.signals.context[row])
        linked = (similarity >= trained.weakest[rows]) & (rows != row)
        return rows[linked], similarity[linked]

    def _send(
        self, network: "ClassConv", senders: Ints, classes: Ints, receivers: Ints, edges: Ints, similarity: Floats
    ) -> Floats:
        """Pass the senders' classes along the edges, which hold an index of a sender and one of a receiver."""
        predicted = self.signals.predicted
        sent = classes[edges[0]]
        rows = receivers[edges[1]]
        # The model gives "none of these classes" no probability.
        share = self.signals.probs[rows, np.maximum(sent, 0)] * (sent >= 0) / self._doubt[rows]
        nodes = np.column_stack([classes, predicted[senders]])
        return network.receive(predicted[receivers], nodes, edges, similarity, share.astype(np.float32, copy=False))


def _doubt(probs: Floats) -> Floats:
    """Sum the other classes' probabilities, as one less the top one rounds to zero for a sure model."""
    others = probs.astype(np.float32)
    others[np.arange(len(others)), others.argmax(axis=1)] = 0
    return np.asarray(np.maximum(others.sum(axis=1), _LEAST_PROBABILITY))


def _chance(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(log_odds.astype(np.float64), -_MAX_LOG_ODDS, _MAX_LOG_ODDS))))
