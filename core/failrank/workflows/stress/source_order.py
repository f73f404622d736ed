"""The order in which a run tries images as its sources, and what that will give. Does not import torch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from failrank.case_words import SourceCounts
from failrank.generation.plan import ATTACKS, DEFAULT_SOURCES, Generation
from failrank.inference.image_sets import is_large_input
from failrank.records import Ints, Progress, is_open
from failrank.results import Origin
from failrank.state.auditing import reserved_rows
from failrank.state.in_sync import unpredicted
from failrank.state.labeled_sets import labeled_origin, origin_obstacle
from failrank.state.predictor import Predictor
from failrank.state.sheets import sampled_rows


@dataclass(frozen=True)
class Turn:
    """These images are tried next, in this order, unless an earlier turn has taken them."""

    origin: Origin
    rows: Ints
    only_right: bool = False  # One that the model gets wrong is passed over, and not counted.
    are_wrong: bool = False  # They give no case, and only count against accuracy.


class SourceOrder:
    """Images whose cases can be trained on come first and, among equals, those that earlier runs used least."""

    def __init__(self, predictor: Predictor, plan: Generation, progress: Progress) -> None:
        self._predictor = predictor
        self._plan = plan
        self._progress = progress
        self._history = predictor.folder.cases.uses(plan.method, predictor.version) if plan.only_new else {}
        self._drawn = reserved_rows(predictor.folder)
        # For an image that a version has learned, the store keeps its parent's prediction.
        learned = predictor.learned() & predictor.keeps_parents_predictions
        self._unsure = learned | unpredicted(predictor.folder, predictor.version)
        self.images = cache(partial(labeled_origin, predictor.folder))

    def turns(self) -> Iterator[Turn]:
        """None has an image that a sample waits for: its card would show the prediction to whoever is to label it."""
        plan = self._plan
        folder = self._predictor.folder
        if plan.source in ("train", "holdout"):
            yield Turn(plan.source, self._shuffled(plan.source)[0])
            return
        order, uses = self._shuffled("pool")
        order = order[folder.usable()[order]]
        codes = self.images("pool")[2]
        predicted = self._predictor.probabilities(self._progress).argmax(axis=1)
        right = (codes >= 0) & (self._unsure | (codes == predicted))
        sampled = sampled_rows(folder, folder.label_log().answers())
        unlabeled = order[(is_open(codes) & ~sampled)[order]]
        trainable: list[tuple[Origin, Ints, Ints]] = [("pool", order[(right & ~self._drawn)[order]], uses)]
        if plan.source == "auto" and not origin_obstacle(folder, "train"):
            trainable.append(("train", *self._shuffled("train")))
        for times in range(max(self._history.values(), default=0) + 1):
            for origin, rows, used in trainable:
                yield Turn(origin, rows[used[rows] == times], only_right=True)
            if times == 0 and plan.method in ATTACKS:  # From a used image, an attack would only find its case again.
                yield Turn("pool", unlabeled[uses[unlabeled] == 0])
        yield Turn("pool", unlabeled)
        if plan.source == "pool":
            yield Turn("pool", order[(right & self._drawn)[order]])
            yield Turn("pool", order[codes[order] >= 0], are_wrong=True)

    def counts(self, sources: Mapping[Origin, Ints]) -> SourceCounts:
        """Count these rows, which the model is taken to get right where they have a label."""
        pool = sources.get("pool", np.empty(0, dtype=np.int64))
        drawn = int(self._drawn[pool].sum())
        unlabeled = int((self.images("pool")[2][pool] < 0).sum()) if len(pool) else 0
        judged = drawn + len(sources.get("holdout", ()))
        passed_over = self._plan.source == "pool" and not origin_obstacle(self._predictor.folder, "train")
        labeled = len(pool) - drawn - unlabeled
        return SourceCounts(labeled, len(sources.get("train", ())), unlabeled, judged, passed_over)

    def expected(self) -> SourceCounts:
        """Count what the run would start from, without running the model."""
        size = self._predictor.model.size if self._predictor.model else None
        # A model with its own preprocessing has no stored size, and is nearly always a large one.
        left = self._plan.seeds or DEFAULT_SOURCES[size is None or is_large_input((*size, 3))]
        taken = defaultdict[Origin, Ints](lambda: np.empty(0, dtype=np.int64))
        for turn in self.turns():
            rows = turn.rows[~np.isin(turn.rows, taken[turn.origin])][: 0 if turn.are_wrong else left]
            taken[turn.origin] = np.concatenate([taken[turn.origin], rows])
            left -= len(rows)
        counts = self.counts(taken)
        # Where the training set has images to spare, they take the place of those that the model gets wrong.
        may_fall_short = counts.training and (left or counts.unlabeled or self._plan.source == "train")
        return replace(counts, is_exact=not (may_fall_short or self._unsure[taken["pool"]].any()))

    def _shuffled(self, origin: Origin) -> tuple[Ints, Ints]:
        """Return the rows in order, and by row how often each was used."""
        names = self.images(origin)[1]
        uses = np.array([self._history.get((origin, name), 0) for name in names], dtype=np.int64)
        order = np.random.default_rng(self._plan.seed).permutation(len(names))
        return order[np.argsort(uses[order], kind="stable")], uses
