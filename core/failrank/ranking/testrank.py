"""`testrank`: Li et al., "TestRank: Bringing Order into Unlabeled Test Instances for Deep Learning Tasks"."""

from typing import TYPE_CHECKING

import numpy as np

from failrank.ranking.labeled_graph import LabeledGraph
from failrank.ranking.selector import Selector, Signals
from failrank.ranking.uncertainty import gini
from failrank.records import UNANSWERED, Floats, Ints, is_failure

if TYPE_CHECKING:
    from failrank.ranking.gcn import Networks

LINKS = 100
FEWEST_OF_EACH_OUTCOME = 5
# Kept small, or a few labels that are all right would drive the queue to wherever there are none.
_UNTRAINED_PULL = 0.1


class TestRank(Selector["Networks | None"]):
    """A GCN learns right from wrong on the labeled graph; an MLP joins it with probabilities and Gini."""

    name = "testrank"
    summary = "TestRank: a GCN over the nearest labeled images, joined with uncertainty"
    needs = ("probabilities", "embeddings")
    refit_growth = 0.1

    def __init__(self, signals: Signals, seed: int) -> None:
        super().__init__(signals, seed)
        self._gini = gini(signals.probs)
        self._intrinsic = np.column_stack([signals.probs, self._gini.astype(np.float32)]).astype(np.float32)
        self._graph = LabeledGraph(signals.context, LINKS)

    def fit(self, labels: Ints) -> "Networks | None":
        rows = np.flatnonzero(labels != UNANSWERED)
        wrong = is_failure(labels, self.signals.predicted)[rows]
        if min(wrong.sum(), (~wrong).sum()) < FEWEST_OF_EACH_OUTCOME:
            return None
        from failrank.ranking.gcn import train  # torch-geometric takes seconds to import.

        context = self.signals.context[rows]
        subgraph = LabeledGraph(context, LINKS)
        subgraph.update(np.ones(len(rows), dtype=bool))
        return train(subgraph, context, self._intrinsic[rows], wrong, self.seed)

    def scores(self, labels: Ints, fit: "Networks | None") -> Floats:
        self._graph.update(labels != UNANSWERED)
        if fit is None:
            return self._untrained_scores(labels)
        return fit.failure_chance(self._graph, self.signals.context, self._intrinsic)

    def _untrained_scores(self, labels: Ints) -> Floats:
        """Gini, pulled toward the outcomes of labeled look-alikes, until there is enough to train on."""
        weights = np.maximum(self._graph.similarities, 0) ** 3
        wrong = is_failure(labels, self.signals.predicted)[self._graph.links]
        surprise = (weights * (wrong - self._gini[:, None])).sum(axis=1) / (1 + weights.sum(axis=1))
        scores: Floats = self._gini + _UNTRAINED_PULL * surprise
        return scores
