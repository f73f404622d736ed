"""These selectors are TestRank as published, and its two variants."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from failrank.ranking.labeled_graph import Graph, PartOfPool
from failrank.ranking.selector import Options, Selector, Signal, Signals, top_among, top_rows
from failrank.ranking.uncertainty import gini
from failrank.records import UNANSWERED, Floats, Ints, is_failure, row_chunks

if TYPE_CHECKING:
    from failrank.ranking.gcn import Networks

MIN_OF_EACH_OUTCOME = 5
# Between fits a large pool scores this many of its best again, and at most so many neighbours of newer labels.
SHORTLIST = 1024
MAX_NEIGHBORS = 2048
# Kept small, or a few labels that are all right would drive the queue to wherever there are none.
_UNTRAINED_PULL = 0.1


@dataclass(frozen=True)
class GraphFit:
    labels: Ints  # the labels that it learned from
    networks: "Networks | None"  # None until both outcomes are known
    scores: Floats | None  # the whole pool under those labels, where that is too slow to repeat for each


class PaperTestRank(Selector[GraphFit]):
    """The score is a network's chance that the model is wrong, from nearby labels and the model's uncertainty.

    Each item links to its nearest labeled items in the context. A graph convolutional network (GCN) learns right from
    wrong on that graph, and an MLP joins its output with the probabilities and their Gini impurity. Until five labels
    are right and five wrong, the score is Gini, pulled slightly toward the outcomes of labeled look-alikes. It trains
    again once the labels have grown by 10%.

    It needs the probabilities, (N, C), and the context, (N, D). `options.k` is the number of links an item has, and
    `options.seed` starts the weights. The scores, (N,), run from 0 to 1 once it has trained.

    References:
        Li, Li, Lai, Liu and Xu, "TestRank: Bringing Order into Unlabeled Test Instances for Deep Learning Tasks",
            NeurIPS, 2021.
    """

    name = "testrank_paper"
    summary = "TestRank as published: a GCN that learns right from wrong, joined with uncertainty"
    needs: ClassVar[tuple[Signal, ...]] = ("probabilities", "embeddings")
    refit_growth = 0.1
    uses_seed = True
    _joins_probabilities = True

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._gini = gini(signals.probs)
        self._part = self._new_part(len(self._gini))

    @classmethod
    def import_libraries(cls) -> None:
        import failrank.ranking.gcn  # noqa: F401

    def fit(self, labels: Ints) -> GraphFit:
        networks = self._train(labels)
        return GraphFit(labels, networks, self._score_pool(labels, networks) if self.signals.is_large else None)

    def scores(self, labels: Ints, fit: GraphFit) -> Floats:
        labeled = labels != UNANSWERED
        if fit.scores is None:
            part = self._part.cover(np.arange(len(labels)), labeled)
            return self._score(part.rows, part.graph, labels, fit.networks)
        if len(changed := np.flatnonzero(labels != fit.labels)) == 0:
            return fit.scores
        near = top_rows(fit.scores, np.unique(self.signals.neighbors[changed]), MAX_NEIGHBORS)
        rows = np.union1d(top_among(fit.scores, ~labeled, SHORTLIST), near)
        if len(self._part.rows) > 2 * (len(rows) + np.count_nonzero(labeled)):  # Mostly earlier shortlists.
            self._part = self._new_part(len(labels))
        part = self._part.cover(rows, labeled)
        scores = fit.scores.copy()
        # What else the part holds depends on earlier calls, and the queue must not.
        wanted = np.isin(part.rows, rows, kind="sort")
        scores[part.rows[wanted]] = self._score(part.rows, part.graph, labels, fit.networks)[wanted]
        return scores

    def _new_part(self, most_labels: int) -> PartOfPool:
        return PartOfPool(self.signals.context, max(min(self.options.k, most_labels), 1))

    def _train(self, labels: Ints) -> "Networks | None":
        labeled = labels != UNANSWERED
        wrong = is_failure(labels, self.signals.predicted)
        if min(wrong.sum(), (labeled & ~wrong).sum()) < MIN_OF_EACH_OUTCOME:
            return None
        from failrank.ranking.gcn import train  # torch-geometric takes seconds to import.

        rows, graph = self._training_graph(labels)
        context = self.signals.context[rows]
        return train(graph, context, self._intrinsic(rows), labeled[rows], wrong[rows], self.options.seed)

    def _training_graph(self, labels: Ints) -> tuple[Ints, Graph]:
        """Return the labeled subgraph. No edge leaves an unlabeled item, so the rest cannot affect training."""
        rows = np.flatnonzero(labeled := labels != UNANSWERED)
        return rows, self._new_part(len(rows)).cover(rows, labeled).graph

    def _score_pool(self, labels: Ints, networks: "Networks | None") -> Floats:
        """Score the pool part by part, so that the links of the whole pool never lie in memory."""
        labeled = labels != UNANSWERED
        scores = self._gini.copy()
        count = int(np.count_nonzero(labeled))
        for rows in row_chunks(len(labels) if count else 0, self.options.k):
            part = self._new_part(count).cover(np.arange(rows.start, rows.stop), labeled)
            scores[part.rows] = self._score(part.rows, part.graph, labels, networks)
        return scores

    def _score(self, rows: Ints, graph: Graph, labels: Ints, networks: "Networks | None") -> Floats:
        if networks is not None:
            return networks.failure_chance(graph, self.signals.context[rows], self._intrinsic(rows))
        # Gini, pulled toward the outcomes of labeled look-alikes, until there is enough to train on.
        weights = np.maximum(graph.similarities, 0) ** 3 * (labels[rows] != UNANSWERED)[graph.links]
        wrong = is_failure(labels[rows], self.signals.predicted[rows])[graph.links]
        doubt = self._gini[rows]
        surprise = (weights * (wrong - doubt[:, None])).sum(axis=1) / (1 + weights.sum(axis=1))
        return np.asarray(doubt + _UNTRAINED_PULL * surprise)

    def _intrinsic(self, rows: Ints) -> Floats | None:
        if not self._joins_probabilities:
            return None
        return np.concatenate([self.signals.probs[rows], self._gini[rows, None]], axis=1, dtype=np.float32)


class ContextualTestRank(PaperTestRank):
    """The score is that of TestRank's GCN alone, without the MLP that joins it with the model's uncertainty.

    This is the paper's contextual-only variant. Until five labels are right and five wrong, it scores as
    `testrank_paper` does.

    It needs the context, (N, D), and the probabilities, (N, C), which tell it where the model was wrong. `options.k` is
    the number of links an item has, and `options.seed` starts the weights. The scores, (N,), run from 0 to 1 once it
    has trained.

    References:
        Li, Li, Lai, Liu and Xu, "TestRank: Bringing Order into Unlabeled Test Instances for Deep Learning Tasks",
            NeurIPS, 2021.
    """

    name = "testrank_context"
    summary = "TestRank's GCN alone, without the model's uncertainty"
    _joins_probabilities = False


class ExactTestRank(PaperTestRank):
    """This is TestRank on the exact graph, where every item links to its nearest others, labeled or not.

    The graph never changes, but training runs on all of it. So it trains again only once the labels have grown by 25%,
    and its trained scores stand in between.

    It needs the probabilities, (N, C), the context, (N, D), and the on-demand signal "graph", (N, k). `options.k` is
    the number of links an item has, and `options.seed` starts the weights. The scores, (N,), run from 0 to 1 once it
    has trained.

    References:
        Li, Li, Lai, Liu and Xu, "TestRank: Bringing Order into Unlabeled Test Instances for Deep Learning Tasks",
            NeurIPS, 2021.
    """

    name = "testrank_exact"
    summary = "TestRank on the exact graph of all images' nearest neighbours"
    needs = ("probabilities", "embeddings", "graph")
    refit_growth = 0.25

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._exact = Graph.of_links(signals.context, signals.on_demand["graph"])

    def fit(self, labels: Ints) -> GraphFit:
        networks = self._train(labels)
        scores = None if networks is None else self._score(*self._training_graph(labels), labels, networks)
        return GraphFit(labels, networks, scores)

    def scores(self, labels: Ints, fit: GraphFit) -> Floats:
        return self._score(*self._training_graph(labels), labels, None) if fit.scores is None else fit.scores

    def _training_graph(self, labels: Ints) -> tuple[Ints, Graph]:
        return np.arange(len(labels)), self._exact
