"""Computing the costly signals, most of them by running the model over the pool and the training set again."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError
from failrank.images.scan import list_images
from failrank.jobs.indexing import Index, load_classifier, sample_images, tensor_batches
from failrank.ranking.coverage import TrainingRanges, measure_activity
from failrank.ranking.dropout import summarise_passes
from failrank.ranking.surprise import measure_surprise
from failrank.records import Floats, Progress
from failrank.store.folder import ProjectFolder

if TYPE_CHECKING:
    from torch import Tensor

    from failrank.models.classifier import Classifier

_PROBABILITY_TOLERANCE = 0.01


class ModelRun:
    """A project's model, loaded to measure things. `module` is the model itself, if it was passed in memory."""

    def __init__(self, folder: ProjectFolder, probs: Floats, module: object, progress: Progress) -> None:
        root, settings = folder.image_root(), folder.settings.model
        if root is None or settings is None:
            raise FailrankError(f"{folder.path}: has no model to run")
        self._folder, self._root, self._probs, self._progress = folder, root, probs, progress
        progress("Loading the model", 0, 0)
        self._classifier: Classifier = load_classifier(settings, folder.path, module)
        self._classifier.probe(sample_images(root, folder.names)[:2])

    def features(self) -> Floats:
        return self._over_pool("Computing the model's features", lambda images: self._classifier.predict(images)[1])

    def dropout(self, passes: int) -> Floats:
        from failrank.models.dropout import DropoutRunner

        runner = DropoutRunner(self._classifier, self._first_batch[1][:2])
        return self._over_pool(
            f"Running {passes} dropout passes", lambda images: summarise_passes(runner.probabilities(images, passes))
        )

    def surprise(self, features: Floats, train: Path) -> Floats:
        outputs = [self._classifier.predict(images) for images in self._training_batches(train)]
        predicted = np.concatenate([probs.argmax(axis=1) for probs, _ in outputs])
        activations = self._finite(np.concatenate([activations for _, activations in outputs]))
        return measure_surprise(features, self._probs.argmax(axis=1), activations, predicted, self._progress)

    def activity(self) -> Floats:
        return self._over_pool("Counting active neurons", lambda images: measure_activity(self._neurons(images)))

    def coverage(self, train: Path) -> Floats:
        ranges = TrainingRanges(self._neurons(images) for images in self._training_batches(train))
        return self._over_pool("Measuring coverage", lambda images: ranges.measure(self._neurons(images)))

    def _neurons(self, images: "Tensor") -> list[Floats]:
        from failrank.models.neurons import neuron_outputs

        return [self._finite(layer) for layer in neuron_outputs(self._classifier, images)]

    def _batches(
        self, root: Path, names: Sequence[str], stage: str, progress: Progress
    ) -> Iterator[tuple[list[str], "Tensor"]]:
        index = Index()
        for batch, (images,) in tensor_batches(root, names, [self._classifier], index, stage, progress):
            yield batch, images
        if not index.names:
            raise FailrankError(f"{root}: none of its images can be read")

    def _training_batches(self, train: Path) -> Iterator["Tensor"]:
        batches = self._batches(train, list_images(train), "Running the model on the training set", self._progress)
        return (images for _, images in batches)

    @cached_property
    def _first_batch(self) -> tuple[list[str], "Tensor"]:
        return next(self._batches(self._root, self._folder.names, "Loading the model", self._progress))

    def _over_pool(self, stage: str, measure: Callable[["Tensor"], Floats]) -> Floats:
        """One row for each item. An image that can no longer be read gets the mean."""
        self._check_unchanged()
        rows, parts = [], []
        for names, images in self._batches(self._root, self._folder.names, stage, self._progress):
            rows += [self._folder.row_of[name] for name in names]
            parts.append(self._finite(measure(images)))
        measured = np.concatenate(parts)
        values = np.full((len(self._probs), *measured.shape[1:]), measured.mean(axis=0), dtype=measured.dtype)
        values[rows] = measured
        return values

    def _check_unchanged(self) -> None:
        names, images = self._first_batch
        now, then = self._classifier.predict(images)[0], self._probs[[self._folder.row_of[name] for name in names]]
        if (
            now.shape != then.shape
            or np.median(np.abs(np.sqrt(now) - np.sqrt(then)).max(axis=1)) > _PROBABILITY_TOLERANCE
        ):
            raise FailrankError(
                f"{self._classifier.name}: no longer gives this project's predictions; put the model back as it was, "
                f"or delete {self._folder.cache.folder} to follow the change"
            )

    def _finite(self, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise FailrankError(f"{self._classifier.name}: computed NaN or infinity")
        return values
