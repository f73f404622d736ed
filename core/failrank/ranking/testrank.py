"""Li et al., "TestRank: Bringing Order into Unlabeled Test Instances for Deep Learning Tasks", and its variants."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from failrank.ranking.labeled_graph import Graph, LabeledGraph
from failrank.ranking.selector import Options, Selector, Signal, Signals
from failrank.ranking.uncertainty import gini
from failrank.records import UNANSWERED, Floats, Ints, Mask, is_failure

if TYPE_CHECKING:
    from failrank.ranking.gcn import Networks

FEWEST_OF_EACH_OUTCOME = 5
# Kept small, or a few labels that are all right would drive the queue to wherever there are none.
_UNTRAINED_PULL = 0.1


class TestRank(Selector["Networks | None"]):
    """A GCN learns right from wrong on the labeled graph; an MLP joins it with probabilities and Gini."""

    name = "testrank"
    summary = "TestRank: a GCN over the nearest labeled images, joined with uncertainty"
    needs: ClassVar[tuple[Signal, ...]] = ("probabilities", "embeddings")
    refit_growth: ClassVar[float] = 0.1
    uses_seed = True
    _joins_probabilities = True

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._gini = gini(signals.probs)
        self._intrinsic = np.column_stack([signals.probs, self._gini.astype(np.float32)]).astype(np.float32)
        self._labeled_graph = LabeledGraph(signals.context, min(options.k, len(signals.probs)))

    @classmethod
    def import_libraries(cls) -> None:
        import failrank.ranking.gcn  # noqa: F401

    def fit(self, labels: Ints) -> "Networks | None":
        labeled = labels != UNANSWERED
        wrong = is_failure(labels, self.signals.predicted)
        if min(wrong.sum(), (labeled & ~wrong).sum()) < FEWEST_OF_EACH_OUTCOME:
            return None
        from failrank.ranking.gcn import train  # torch-geometric takes seconds to import.

        rows, graph = self._training_graph(labeled)
        intrinsic = self._intrinsic[rows] if self._joins_probabilities else None
        return train(graph, self.signals.context[rows], intrinsic, labeled[rows], wrong[rows], self.options.seed)

    def scores(self, labels: Ints, fit: "Networks | None") -> Floats:
        graph = self._graph(labels != UNANSWERED)
        if fit is None:
            return self._untrained_scores(graph, labels)
        return fit.failure_chance(graph, self.signals.context, self._intrinsic)

    def _graph(self, labeled: Mask) -> Graph:
        self._labeled_graph.update(labeled)
        return self._labeled_graph

    def _training_graph(self, labeled: Mask) -> tuple[Ints, Graph]:
        """The labeled subgraph: no edge leaves an unlabeled item, so the rest cannot affect training."""
        rows = np.flatnonzero(labeled)
        subgraph = LabeledGraph(self.signals.context[rows], min(self.options.k, len(rows)))
        subgraph.update(np.ones(len(rows), dtype=bool))
        return rows, subgraph

    def _untrained_scores(self, graph: Graph, labels: Ints) -> Floats:
        """Gini, pulled toward the outcomes of labeled look-alikes, until there is enough to train on."""
        weights = np.maximum(graph.similarities, 0) ** 3 * (labels != UNANSWERED)[graph.links]
        wrong = is_failure(labels, self.signals.predicted)[graph.links]
        surprise = (weights * (wrong - self._gini[:, None])).sum(axis=1) / (1 + weights.sum(axis=1))
        scores: Floats = self._gini + _UNTRAINED_PULL * surprise
        return scores


class ContextualTestRank(TestRank):
    name = "testrank_context"
    summary = "TestRank's GCN alone, without the model's uncertainty"
    _joins_probabilities = False


class ExactTestRank(TestRank):
    """Every item links to its nearest, labeled or not. The graph never changes, but training runs on all of it."""

    name = "testrank_exact"
    summary = "TestRank on the exact graph of all images' nearest neighbours"
    needs = ("probabilities", "embeddings", "graph")
    refit_growth = 0.25

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._exact = Graph.of_links(signals.context, signals.costly["graph"])

    def _graph(self, labeled: Mask) -> Graph:
        return self._exact

    def _training_graph(self, labeled: Mask) -> tuple[Ints, Graph]:
        return np.arange(len(labeled)), self._exact
