"""This module defines what a selector is given and what it must do."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from failrank.neighbors import POOL_NEIGHBORS, nearest_others, reduce_context
from failrank.ranking.duplicates import NearDuplicates
from failrank.records import NO_PREDICTION, Floats, Ints, Mask, Reason, by_chunks, check_whole

# These are computed only once a selector asks for them. Each is one array with a row for each item.
OnDemandSignal = Literal[
    "dropout", "features", "surprise", "activity", "coverage", "graph", "votes", "radius", "mutation", "unfamiliar"
]
Signal = Literal["probabilities", "embeddings"] | OnDemandSignal
Fit = TypeVar("Fit")

MAX_LINKS = 500
MAX_PASSES = 1000
# Above this many items, the selectors that learn score the whole pool less often.
LARGE_POOL = 50_000
_SAMPLE_STEP = 64

Arrays = Mapping[str, NDArray[Any]]
# Given a name and a way to compute some arrays, returns them, perhaps from an earlier run.
ArrayCache = Callable[[str, Callable[[], Arrays]], Arrays]


def compute_always(name: str, compute: Callable[[], Arrays]) -> Arrays:
    return compute()


def _checksum(array: NDArray[Any]) -> str:
    return f"{zlib.crc32(np.ascontiguousarray(array).data):08x}"


@dataclass(frozen=True)
class Options:
    seed: int = 0
    k: int = 100  # TestRank's links for each item
    passes: int = 50  # of dropout

    def __post_init__(self) -> None:
        check_whole("seed", self.seed, 0)
        check_whole("k", self.k, 1, MAX_LINKS)
        check_whole("passes", self.passes, 2, MAX_PASSES)


@dataclass(frozen=True)
class Signals:
    """Signals hold what is known of a pool of N items and C classes without any label.

    failrank makes them, and a selector finds them in `self.signals`. Every array has one row for each item, in the
    same order, and is read-only. Only the attributes below are public: the constructor and all else may change.

    Attributes:
        probs: The model's probabilities, (N, C). The columns follow `Project.classes`. While no model is in use, only
            a selector that does not need "probabilities" runs, and every value is NaN.
        predicted: The index of each item's likeliest class, (N,). It is less than zero while no model is in use.
        context: The embeddings, centred and reduced, (N, D). The rows have unit length, so the product of two is
            their cosine similarity.
        neighbors: The rows of each item's nearest others in `context`, nearest first, (N, K). K is less than N.
        similarities: The cosine similarity to each of those, (N, K).
        on_demand: The on-demand signals that the selector lists in `needs`, by name. They are these:

            - "features", (N, F): the input of the model's last linear layer, or else `context`.
            - "dropout", (N, 4): the scores of `var`, `kl`, `mean_entropy` and `bald`.
            - "surprise", (N, 3): the scores of `lsa`, `dsa` and `silhouette`.
            - "activity", (N,): the score of `nc`.
            - "coverage", (N, 4): the scores of `anc`, `kmnc`, `nbc` and `snac`.
            - "graph", (N, k): as `neighbors`, for up to `options.k` of them.
            - "votes", (N, M): the class that each of M other models predicts.
            - "radius", (N,): the certified L∞ radius of the closest calls, and NaN for the rest.
            - "mutation", (N,): the share of the model's mutants that change the prediction.
            - "unfamiliar", (N,): the score of `unfamiliar`.
    """

    probs: Floats
    context: Floats
    neighbors: Ints
    similarities: Floats
    on_demand: Mapping[OnDemandSignal, NDArray[Any]] = field(default_factory=dict)
    cached: ArrayCache = field(default=compute_always)  # for a selector's slow work on the first four
    sees_images: bool = True  # False if the context is no more than each item's likeliest classes
    # (N,): how much more an item is like the training images of its predicted class than like any other class's.
    training_fit: Floats | None = None
    lacking: tuple[int, ...] = ()  # the classes that the model has no output for

    @classmethod
    def from_arrays(cls, probs: Floats, embeddings: Floats) -> "Signals":
        context = reduce_context(embeddings)
        return cls(probs, context, *nearest_others(context, POOL_NEIGHBORS))

    @property
    def is_large(self) -> bool:
        return len(self.probs) > LARGE_POOL

    @property
    def has_predictions(self) -> bool:
        return bool(self.probs.size) and not np.isnan(self.probs[0, 0])

    @cached_property
    def checksum(self) -> str:
        """The checksum tells these signals from another model's, or another graph's."""
        return _checksum(self.probs) + self.graph_checksum

    @cached_property
    def graph_checksum(self) -> str:
        return _checksum(self.neighbors) + _checksum(self.similarities)

    @cached_property
    def predicted(self) -> Ints:
        if not self.has_predictions:
            return np.full(len(self.probs), NO_PREDICTION)
        # In parts, as NumPy would copy all of an array that is read-only.
        return by_chunks(lambda probs: probs.argmax(axis=1), self.probs)

    @cached_property
    def duplicates(self) -> NearDuplicates:
        # Without predictions, all items are of one kind.
        probs = self.probs if self.has_predictions else np.ones((len(self.probs), 1), dtype=np.float32)
        kinds = self.predicted if self.has_predictions else np.zeros(len(probs), dtype=np.int64)
        return NearDuplicates(
            self.context, self.neighbors, self.similarities, probs, kinds, self.is_large, self.sees_images
        )


@dataclass(frozen=True)
class Arrangement:
    """This is how a queue departs from the order of the scores."""

    priorities: Floats  # (N,), to order by
    placed: Mapping[int, tuple[int, Reason]] = field(default_factory=dict)  # rows with their reasons, by place


class Selector(ABC, Generic[Fit]):
    """A selector scores every item of a pool, and the queue offers the unlabeled ones by falling score.

    To write your own, subclass this, set `name` and `summary`, define `scores`, and call `register_selector` or name
    the class in an entry point of the group `failrank.selectors`. A selector that learns also defines `fit`, and may
    subclass `Selector[T]`, where T is what `fit` returns. Slow work that needs no label belongs in the constructor.
    A selector is never handed the truth of an unlabeled item.

    The constructor, `fit`, `scores` and the attributes below are public. The other members may change, and failrank
    does not use a registered class's overrides of them.

    Args:
        signals: What is known of the pool without any label.
        options: The user's settings. A subclass's constructor passes both arguments on to this one.

    Attributes:
        name: The name that users choose it by. It starts with a letter, and has at most 32 lower-case letters,
            digits, and single `_` or `-` between them.
        summary: What a high score means, as one line of at most 200 characters without markup.
        needs: What it reads: "probabilities" and "embeddings", which are the default, and the names of on-demand
            signals, which `Signals` lists. Where a project cannot compute one, the selector is off.
        uses_seed: Whether `options.seed` changes the scores. If so, a comparison averages over several seeds.
        refit_growth: `fit` runs again once the labels have grown by this share. The default, 0, is every change.
        signals: The `Signals` of the pool.
        options: It has the whole numbers `seed`, `k` and `passes`, as they were given to `Project.queue`.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    needs: ClassVar[tuple[Signal, ...]] = ("probabilities", "embeddings")
    uses_seed: ClassVar[bool] = False
    refit_growth: float | None = 0.0  # None if there is nothing to learn
    # Whether one item stands for its near-duplicates in the queue. The published methods follow their own order.
    folds_duplicates: ClassVar[bool] = False

    def __init__(self, signals: Signals, options: Options) -> None:
        self.signals = signals
        self.options = options

    @classmethod
    def import_libraries(cls) -> None:
        """Import now what the selector would import on first use, so that a timing leaves that out."""

    def fit(self, labels: Ints) -> Fit:
        """Learn from the labels. The first call has none. By default nothing is learned.

        It may be slow. It must not change the selector, since the app runs it on another thread beside `scores`.

        Args:
            labels: As for `scores`.

        Returns:
            What was learned, as any value. `scores` gets it as `fit`.
        """
        return cast(Fit, None)

    @abstractmethod
    def scores(self, labels: Ints, fit: Fit) -> Floats:
        """Score every item. This runs after every label, so it should be quick.

        Args:
            labels: An integer for each item, (N,): the index of the class that a person gave it, -2 for "none of
                these classes", or -1 for no label. A skipped item and a bad image have no label.
            fit: What the latest `fit` returned. It may have learned from earlier labels.

        Returns:
            A finite number for each item, (N,), the labeled ones included. A higher one is offered sooner.

        Raises:
            FailrankError: The caller gets this in place of any error from a registered selector's constructor, `fit`
                or `scores`, and for scores that are not as above. It names the selector.
        """

    def arrange(self, labels: Ints, fit: Fit, scores: Floats, among: Mask, n: int) -> Arrangement:
        """Return the order for a queue of `n` items of `among`, for a selector that folds near-duplicates."""
        return Arrangement(scores)

    def reasons(self, labels: Ints, rows: Ints) -> dict[int, Reason]:
        """Return what there is to say of these rows' scores, beyond the summary."""
        return {}

    def pick(self, scores: Floats, among: Mask, n: int) -> tuple[Ints, Floats]:
        """Return the best `n` of `among`, and all the scores. A method whose picks affect each other revises them."""
        return top_among(scores, among, n), scores


SelectorClass = type[Selector[Any]]


class FixedScores(Selector[None]):
    """No label changes such a selector's scores, so the constructor measures them once."""

    refit_growth = None

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._scores = np.asarray(self._measure(signals), dtype=np.float64)

    @abstractmethod
    def _measure(self, signals: Signals) -> Floats: ...

    def scores(self, labels: Ints, fit: None) -> Floats:
        return self._scores


def top_rows(scores: Floats, rows: Ints, n: int) -> Ints:
    """Return the `n` of `rows` with the highest scores, best first. Ties stay in the order of `rows`."""
    if n == 0:
        return rows[:0]
    if n < len(rows):
        rows = rows[scores[rows] >= np.partition(scores[rows], -n)[-n]]
    return rows[np.argsort(-scores[rows], kind="stable")[:n]]


def top_among(scores: Floats, among: Mask, n: int) -> Ints:
    """Do as `top_rows` does, for a mask over a pool of any size."""
    sample = scores[::_SAMPLE_STEP][among[::_SAMPLE_STEP]]
    if 0 < n <= len(sample):
        # The best n of all are no worse than the best n of a sample.
        among = among & (scores >= np.partition(sample, -n)[-n])
    return top_rows(scores, np.flatnonzero(among if n else among[:0]), n)
