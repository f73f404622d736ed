"""What a selector is given and what it must do."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from failrank.neighbors import POOL_NEIGHBORS, nearest_others, reduce_context
from failrank.ranking.duplicates import NearDuplicates
from failrank.records import Floats, Ints, Mask, by_chunks, check_whole

# These are computed only once a selector asks for them. Each is one array with a row for each item.
OnDemandSignal = Literal["dropout", "features", "surprise", "activity", "coverage", "graph", "votes", "radius"]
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
    """What is known of a pool of N items without any label."""

    probs: Floats  # (N, C)
    context: Floats  # (N, D), unit length
    neighbors: Ints  # (N, k), each item's nearest others in context
    similarities: Floats  # (N, k)
    on_demand: Mapping[OnDemandSignal, NDArray[Any]] = field(default_factory=dict)
    cached: ArrayCache = field(default=compute_always)  # for a selector's slow work on the first four

    @classmethod
    def from_arrays(cls, probs: Floats, embeddings: Floats) -> "Signals":
        context = reduce_context(embeddings)
        return cls(probs, context, *nearest_others(context, POOL_NEIGHBORS))

    @property
    def is_large(self) -> bool:
        return len(self.probs) > LARGE_POOL

    @cached_property
    def checksum(self) -> str:
        """It tells these from another model's signals, or another graph's."""
        parts = (self.probs, self.neighbors, self.similarities)
        return "".join(f"{zlib.crc32(np.ascontiguousarray(part).data):08x}" for part in parts)

    @cached_property
    def predicted(self) -> Ints:
        # In parts, as NumPy would copy all of an array that is read-only.
        return by_chunks(lambda probs: probs.argmax(axis=1), self.probs)

    @cached_property
    def duplicates(self) -> NearDuplicates:
        return NearDuplicates(
            self.context, self.neighbors, self.similarities, self.probs, self.predicted, self.is_large
        )


class Selector(ABC, Generic[Fit]):
    """Scores every item; higher means label it sooner. The constructor does the work that needs no label.

    `labels` is always (N,): a class index, NONE_OF_THESE, or UNANSWERED for an item without a label.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    needs: ClassVar[tuple[Signal, ...]]
    # `fit` runs again once the labels have grown by this share. None: there is nothing to learn.
    refit_growth: float | None = None
    uses_seed: ClassVar[bool] = False
    # Whether one item stands for its near-duplicates in the queue. The published methods keep their own order.
    folds_duplicates: ClassVar[bool] = False

    def __init__(self, signals: Signals, options: Options) -> None:
        self.signals = signals
        self.options = options

    @classmethod
    def import_libraries(cls) -> None:
        """Load now what it would load on first use, so that a timing leaves that out."""

    @abstractmethod
    def fit(self, labels: Ints) -> Fit:
        """Learn from labels. May be slow, and must not change the selector: it can run on another thread."""

    @abstractmethod
    def scores(self, labels: Ints, fit: Fit) -> Floats:
        """Scores (N,) under the current labels, quickly. `fit` may come from an earlier set of labels."""

    def pick(self, scores: Floats, among: Mask, n: int) -> tuple[Ints, Floats]:
        """The best `n` of `among`, and all the scores. A method whose picks affect each other revises them."""
        return top_among(scores, among, n), scores


class FixedScores(Selector[None]):
    """A selector whose scores no label changes."""

    def __init__(self, signals: Signals, options: Options) -> None:
        super().__init__(signals, options)
        self._scores = np.asarray(self._measure(signals), dtype=np.float64)

    @abstractmethod
    def _measure(self, signals: Signals) -> Floats: ...

    def fit(self, labels: Ints) -> None:
        return None

    def scores(self, labels: Ints, fit: None) -> Floats:
        return self._scores


def top_rows(scores: Floats, rows: Ints, n: int) -> Ints:
    """The `n` of `rows` with the highest scores, best first. Ties keep the order of `rows`."""
    if n == 0:
        return rows[:0]
    if n < len(rows):
        rows = rows[scores[rows] >= np.partition(scores[rows], -n)[-n]]
    return rows[np.argsort(-scores[rows], kind="stable")[:n]]


def top_among(scores: Floats, among: Mask, n: int) -> Ints:
    """As `top_rows`, for a mask over a pool of any size."""
    sample = scores[::_SAMPLE_STEP][among[::_SAMPLE_STEP]]
    if 0 < n <= len(sample):
        # The best n of all are no worse than the best n of a sample.
        among = among & (scores >= np.partition(sample, -n)[-n])
    return top_rows(scores, np.flatnonzero(among if n else among[:0]), n)
