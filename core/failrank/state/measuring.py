"""Running a model over the pool and the training set again, for its probabilities or an on-demand signal."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError
from failrank.inference.image_sets import ImageFiles
from failrank.models.mutation_plan import MutationPlan
from failrank.ranking.coverage import TrainingRanges, measure_activity
from failrank.ranking.dropout import summarise_passes
from failrank.ranking.mutation import change_rates
from failrank.ranking.selector import OnDemandSignal, Signals
from failrank.ranking.surprise import measure_surprise
from failrank.records import Floats, Ints, Mask, Progress, no_progress
from failrank.state.in_sync import unreadable_error
from failrank.store.folder import is_retired

if TYPE_CHECKING:
    from torch import Tensor

    from failrank.models.classifier import Classifier


class ModelRun:
    """`needed` are the images that must be readable: by default, all but the removed ones."""

    def __init__(
        self,
        classifier: "Classifier",
        pool: ImageFiles,
        train: ImageFiles | None,
        progress: Progress,
        needed: Mask | None = None,
    ) -> None:
        self._needed = np.array([not is_retired(name) for name in pool.names]) if needed is None else needed
        self._classifier = classifier
        self._pool = pool
        self._train = train
        self._progress = progress

    def probabilities(self) -> Floats:
        return self._over_pool("Scoring the pool", lambda images: self._classifier.predict(images)[0])

    def signal(self, signal: OnDemandSignal, passes: int, signals: Signals, features: Callable[[], Floats]) -> Floats:
        """Any on-demand signal of the model's alone. `features` gives the pool's, which may be cached."""
        if signal == "surprise":
            return self._surprise(features(), signals.predicted)
        if signal == "radius":
            from failrank.state.shortlist import shortlist_radii

            return shortlist_radii(self._classifier, self._pool, signals.probs, self._progress)
        if signal == "coverage":
            ranges = TrainingRanges(self._neurons(images) for images in self._training_batches())
            return self._over_pool("Measuring coverage", lambda images: ranges.measure(self._neurons(images)))
        if signal == "dropout":
            return self._dropout(passes)
        if signal == "mutation":
            return self._mutation()
        if signal == "activity":
            return self._over_pool("Counting active neurons", lambda images: measure_activity(self._neurons(images)))
        return self._over_pool("Computing the model's features", lambda images: self._classifier.predict(images)[1])

    def _dropout(self, passes: int) -> Floats:
        from failrank.models.dropout import DropoutRunner

        runner = DropoutRunner(self._classifier, next(self._pool.batches("", no_progress))[1][:2])
        return self._over_pool(
            f"Running {passes} dropout passes", lambda images: summarise_passes(runner.probabilities(images, passes))
        )

    def _mutation(self) -> Floats:
        from failrank.models.mutants import MutantRunner

        plan = MutationPlan()
        runner = MutantRunner(self._classifier, next(self._pool.batches("", no_progress))[1][:2], plan)

        def changes(images: "Tensor") -> Floats:
            predictions = runner.predictions(images)
            return np.asarray(predictions[:, 1:] != predictions[:, :1], dtype=np.float32)

        return change_rates(self._over_pool(f"Running {plan.mutants} mutants", changes))

    def _surprise(self, features: Floats, predicted: Ints) -> Floats:
        outputs = [self._classifier.predict(images) for images in self._training_batches()]
        train_predicted = np.concatenate([probs.argmax(axis=1) for probs, _ in outputs])
        activations = self._finite(np.concatenate([activations for _, activations in outputs]))
        return measure_surprise(features, predicted, activations, train_predicted, self._progress)

    def _neurons(self, images: "Tensor") -> list[Floats]:
        from failrank.models.neurons import neuron_outputs

        return [self._finite(layer) for layer in neuron_outputs(self._classifier, images)]

    def _training_batches(self) -> Iterator["Tensor"]:
        if self._train is None:
            raise FailrankError("has no training set to be measured on", path=self._classifier.name)
        return (images for _, images in self._train.batches("Running the model on the training set", self._progress))

    def _over_pool(self, stage: str, measure: Callable[["Tensor"], Floats]) -> Floats:
        """One row for each item. That of an image which is neither readable nor needed only holds a place."""
        rows = []
        parts = []
        for batch, images in self._pool.batches(stage, self._progress):
            rows.append(batch)
            parts.append(self._finite(measure(images)))
        names = self._pool.names
        unread = np.setdiff1d(np.flatnonzero(self._needed), np.concatenate(rows))
        if away := [names[row] for row in unread]:
            raise unreadable_error(away, self._pool.root)
        measured = np.concatenate(parts)
        values = np.full((len(names), *measured.shape[1:]), measured.mean(axis=0), dtype=measured.dtype)
        values[np.concatenate(rows)] = measured
        return values

    def _finite(self, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise FailrankError("computed NaN or infinity", path=self._classifier.name)
        return values
