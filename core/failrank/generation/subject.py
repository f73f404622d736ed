"""The model under test, as the generators ask it, and what they hand back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import torch

from failrank.errors import FailrankError
from failrank.generation.transformations import as_saved
from failrank.models.classifier import Classifier
from failrank.models.neurons import neurons_and_logits
from failrank.ranking.coverage import active_neurons
from failrank.records import Ints, Mask
from failrank.results import CaseParameters, RunFigures

Result = TypeVar("Result")

# A closer call could go the other way in another batch, or on another machine.
MIN_LEAD = 1e-3


@dataclass(frozen=True)
class Sources:
    """A batch of images to start from."""

    images: torch.Tensor  # (N, 3, H, W)
    classes: Ints  # the model's predictions for them
    seeds: Ints  # one each, for all that is random about its cases

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def layout(self) -> torch.memory_format:
        """Channels come last where the model takes that, which is much faster."""
        return torch.contiguous_format if self.images.is_contiguous() else torch.channels_last


@dataclass(frozen=True)
class Activity:
    """Which neurons each image activates. A model that hides its layers has none."""

    active: Mask  # (N, neurons), with the layers side by side
    widths: tuple[int, ...]  # of the layers


@dataclass(frozen=True)
class Candidate:
    """An image that changes its source's prediction in memory. It is a failure once its file does too."""

    place: int  # of the source, in its batch
    image: torch.Tensor
    parameters: CaseParameters


class Generator(ABC):
    """Takes sources a batch at a time, and keeps its figures across them."""

    @abstractmethod
    def generate(self, sources: Sources) -> list[Candidate]: ...

    @abstractmethod
    def figures(self) -> RunFigures: ...


def as_file(classifier: Classifier, images: torch.Tensor) -> torch.Tensor:
    """What a file would hold. For a greyscale model that is grey too, or its owner's conversion would round again."""
    return as_saved(classifier.seen(images)).repeat(1, 3, 1, 1) if classifier.grey else as_saved(images)


def has_changed(logits: torch.Tensor, classes: Ints) -> Mask:
    own = logits[np.arange(len(logits)), classes]
    return np.asarray(logits.max(dim=1).values - own > MIN_LEAD)


def logits_of(classifier: Classifier, images: torch.Tensor) -> torch.Tensor:
    return _finite(classifier, classifier.run(classifier, images))


def observe(classifier: Classifier, images: torch.Tensor) -> tuple[torch.Tensor, Activity]:
    """The logits and the active neurons, from one call of the model."""
    *layers, logits = classifier.rows(partial(neurons_and_logits, classifier), images, mixed=False)
    return _finite(classifier, logits), activity_of(layers, len(images))


def activity_of(layers: list[torch.Tensor], count: int) -> Activity:
    arrays = [layer.detach().numpy() for layer in layers]
    active = active_neurons(arrays) if arrays else np.zeros((count, 0), dtype=bool)
    return Activity(active, tuple(array.shape[1] for array in arrays))


def with_gradients(classifier: Classifier, work: Callable[[], Result], images: torch.Tensor) -> Result:
    return classifier.attempt(torch.enable_grad()(work), images)


def _finite(classifier: Classifier, logits: torch.Tensor) -> torch.Tensor:
    if logits.isnan().any():
        raise FailrankError("computed NaN", path=classifier.name)
    return logits
