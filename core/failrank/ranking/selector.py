"""What a selector is given and what it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, Literal, TypeVar

from failrank.neighbors import POOL_NEIGHBORS, nearest_others, reduce_context
from failrank.records import Floats, Ints

Signal = Literal["probabilities", "embeddings"]
Fit = TypeVar("Fit")


@dataclass(frozen=True)
class Signals:
    """What is known of a pool of N items without any label."""

    probs: Floats  # (N, C)
    context: Floats  # (N, D), unit length
    neighbors: Ints  # (N, k), each item's nearest others in context
    similarities: Floats  # (N, k)

    @classmethod
    def from_arrays(cls, probs: Floats, embeddings: Floats) -> "Signals":
        context = reduce_context(embeddings)
        return cls(probs, context, *nearest_others(context, POOL_NEIGHBORS))

    @cached_property
    def predicted(self) -> Ints:
        predicted: Ints = self.probs.argmax(axis=1)
        return predicted


class Selector(ABC, Generic[Fit]):
    """Scores every item; higher means label it sooner. The constructor does the work that needs no label.

    `labels` is always (N,): a class index, NONE_OF_THESE, or UNANSWERED for an item without a label.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    needs: ClassVar[tuple[Signal, ...]]
    # `fit` runs again once the labels have grown by this share. None: there is nothing to learn.
    refit_growth: ClassVar[float | None] = None

    def __init__(self, signals: Signals, seed: int) -> None:
        self.signals = signals
        self.seed = seed

    @abstractmethod
    def fit(self, labels: Ints) -> Fit:
        """Learn from labels. May be slow, and must not change the selector: it can run on another thread."""

    @abstractmethod
    def scores(self, labels: Ints, fit: Fit) -> Floats:
        """Scores (N,) under the current labels, quickly. `fit` may come from an earlier set of labels."""
