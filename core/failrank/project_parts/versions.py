"""The facade's model versions: trained here, or added from outside."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from failrank.files import PathLike, user_path
from failrank.jobs import tasks
from failrank.project_parts.base import ProjectBase
from failrank.ranking.registry import selector_names
from failrank.ranking.selector import Options
from failrank.records import (
    log_note,
)
from failrank.results import (
    Mode,
    SimulationResult,
    Version,
)
from failrank.state.version_list import latest_version, listed_versions
from failrank.training.plan import Training
from failrank.workflows.ingest.versions.request import MorePredictions, NewVersion
from failrank.workflows.retrain.model_export import version_to_export
from failrank.workflows.retrain.request import ModelExport, Promotion, Round, Simulation


class VersionsPart(ProjectBase):
    @property
    def version(self) -> int:
        """The model version in use. 0 is the original."""
        return self._workspace.folder.versions.current()

    @property
    def has_predictions(self) -> bool:
        """False while no model is in use, as in a project that was made without one."""
        return self._workspace.refresh().has_predictions

    def retrain(
        self,
        *,
        mode: Mode = Training.mode,
        soft_labels: bool = Training.soft_labels,
        augment: bool = Training.augment,
        control: bool = False,
        steps: int | None = None,
        batch: int | None = None,
        learning_rate: float | None = None,
        seed: int = Training.seed,
        cases: bool = Training.cases,
    ) -> Version:
        """Train a new version from the one in use, and measure its gain. It is not promoted.

        Args:
            mode: "finetune", "last_layer" or "scratch". A project without a model trains a head on its embeddings.
            soft_labels: Also learn from failrank's guesses for the unlabeled pool.
            augment: Shift and mirror the images, if the model's predictions withstand that.
            control: Train without the new labels, to see what training alone gains. It repeats the newest round of
                this mode, if there is one.
            steps: Training steps. By default they follow from the amount of data.
            batch: Images a step. By default it follows from their size and number.
            learning_rate: By default it follows from the model's size.
            seed: The random seed.
            cases: Also learn from the generated cases that were accepted.

        Returns:
            The new version, as `versions` lists it. Its gain is under `holdout`, if a holdout or an audit measured it.
        """
        training = Training(mode, soft_labels, steps, batch, learning_rate, seed, augment, cases)
        number = self._workspace.run(tasks.RETRAIN, Round(training, control))
        return next(record for record in self.versions() if record["version"] == number)

    def simulate(
        self,
        selectors: Sequence[str] | str | None = None,
        *,
        truth: PathLike | None = None,
        rounds: int = Simulation.rounds,
        labels: int = Simulation.labels,
        seeds: int = Simulation.seeds,
        mode: Mode = Training.mode,
        soft_labels: bool = Training.soft_labels,
        augment: bool = Training.augment,
        steps: int | None = None,
        batch: int | None = None,
        learning_rate: float | None = None,
        seed: int = Training.seed,
        k: int = Options.k,
        passes: int = Options.passes,
    ) -> SimulationResult:
        """Compare selectors by simulated rounds of labeling and retraining, from the original model. Nothing is stored.

        Args:
            selectors: Their names, or "all" for every one that the project can use.
            truth: A file of true classes. By default it is the project's own.
            rounds: How many rounds.
            labels: Simulated labels in each round.
            seeds: How many runs for each selector.
            mode: As for `retrain`.
            soft_labels: As for `retrain`.
            augment: As for `retrain`.
            steps: As for `retrain`.
            batch: As for `retrain`.
            learning_rate: As for `retrain`.
            seed: The random seed of the first run.
            k: TestRank's number of neighbours.
            passes: The number of dropout passes.

        Returns:
            Each selector's holdout accuracy and loss by round, under `selectors`.
        """
        names = selector_names(Simulation.selectors if selectors is None else selectors)
        file = None if truth is None else str(user_path(truth))
        training = Training(mode, soft_labels, steps, batch, learning_rate, seed, augment)
        request = Simulation(names, file, rounds, labels, seeds, training, Options(seed, k, passes))
        return self._workspace.run(tasks.SIMULATE, request)

    def add_version(
        self,
        model: Any = None,
        probs: Any = None,
        *,
        name: str | None = None,
        trained_on: PathLike | Sequence[str] = "exported",
        classes: PathLike | Sequence[str] | Mapping[int, str] | Mapping[str, int] | None = None,
        add_classes: bool = False,
        weights: PathLike | None = None,
        size: int | tuple[int, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        crop: bool | float | None = None,
        bgr: bool | None = None,
        scale: int | None = None,
        outputs: str | None = None,
    ) -> int:
        """Add a model that was trained elsewhere, or its saved predictions, as a version. It is not promoted.

        Args:
            model: Any that `create` takes. Of a module in memory, only the predictions are kept.
            probs: In place of a model, its predictions for the pool, in any form that `create` takes.
            name: A name for the version. By default it is that of the model or the file.
            trained_on: The images that it learned, which its figures leave out: "exported" for those exported for
                training, "none", "labeled", a file of items, or a list of them.
            classes: The names of its outputs, if it has none of its own and they are not the project's, in order.
            add_classes: Add those of its classes that the project lacks, which are otherwise refused.
            weights: As in `create`.
            size: As in `create`.
            mean: As in `create`.
            std: As in `create`.
            crop: As in `create`.
            bgr: As in `create`.
            scale: As in `create`.
            outputs: As in `create`.

        Returns:
            Its number.
        """
        request = NewVersion(
            model=model,
            probs=probs,
            name=name,
            trained_on=trained_on,
            classes=classes,
            add_classes=add_classes,
            weights=weights,
            size=size,
            mean=mean,
            std=std,
            crop=crop,
            bgr=bgr,
            scale=scale,
            outputs=outputs,
        )
        return self._add(request)

    def _add(self, request: NewVersion) -> int:
        added = self._workspace.run(tasks.ADD_VERSION, request)
        self._workspace.refresh()
        for note in added["notes"]:
            log_note(note)
        return added["version"]

    def complete_version(self, version: int, probs: Any) -> int:
        """Add saved predictions to a version that lacks some, as it does for images that were added after it.

        Args:
            version: Its number.
            probs: Predictions for those images, or for all.

        Returns:
            How many images got one.
        """
        return self._workspace.run(tasks.COMPLETE_VERSION, MorePredictions(version, probs))

    def rename_version(self, version: int, name: str) -> None:
        """Name a version.

        Args:
            version: Its number.
            name: One that no other version has.
        """
        self._workspace.rename_version(version, name)

    def hide_version(self, version: int, hidden: bool = True) -> None:
        """Leave a version out of the lists, and out of the votes of `disagreement` and DeepXplore.

        Args:
            version: Its number. It must not be in use.
            hidden: False shows it again.
        """
        self._workspace.hide_version(version, hidden)

    def delete_version(self, version: int) -> None:
        """Delete a version with its files. Labels stay, and its number is never used again.

        Args:
            version: Its number. It must not be in use, or have versions that were retrained from it.
        """
        self._workspace.refresh().delete_version(version)

    def versions(self, *, every: bool = False) -> list[Version]:
        """List the model versions.

        Args:
            every: Also list version 0, the hidden ones, and those of `add_model`.

        Returns:
            Every finished round and added version, oldest first. `origin` tells them apart, and a key that only a
            round can fill is None, 0 or empty in the others.
        """
        return cast(list[Version], listed_versions(self._workspace.refresh().folder, every))

    def promote(self, version: int | None = None) -> int:
        """Score the pool with a version, and rank by it from now on. Every label is kept.

        Args:
            version: 0 is the original model. By default it is the newest, control rounds aside.

        Returns:
            The version that is now in use.
        """
        number = latest_version(self._workspace.folder) if version is None else version
        self._workspace.run(tasks.PROMOTE, Promotion(number))
        return int(number)

    def roll_back(self) -> int:
        """Undo the last promotion.

        Returns:
            The version that is in use again.
        """
        return self._workspace.roll_back()

    def export_model(self, path: PathLike, version: int | None = None) -> int:
        """Write a version's weights, or a folder that classifies image files through transformers alone.

        A file that is there already is backed up first.

        Args:
            path: A .safetensors file, or a new or empty folder. A folder takes a Hugging Face model, or a head with
                its encoder. Without a model, version 0 is the head that the labels have taught so far.
            version: By default it is the one in use. If that is 0 it is the newest round, except for a folder in
                a project without a model.

        Returns:
            The version that was written.
        """
        out = user_path(path)
        if version is None:
            version = version_to_export(self._workspace.refresh().predictor, out)
        self._workspace.run(tasks.EXPORT_MODEL, ModelExport(version, str(out)))
        return int(version)

    def add_model(
        self,
        model: PathLike,
        *,
        weights: PathLike | None = None,
        size: int | tuple[int, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        crop: bool | float | None = None,
        bgr: bool | None = None,
        scale: int | None = None,
        outputs: str | None = None,
    ) -> None:
        """Add another model for DeepXplore and `disagreement`, as a version that was not trained on the pool.

        It scores the pool only when that is needed. Adding the same model again replaces it.

        Args:
            model: Any that `create` takes, except a module in memory.
            weights: A file of weights to load into it.
            size: The side of its square input, or its height and width, in pixels.
            mean: Subtracted from pixels in [0, 1] before it: one number, or three.
            std: Divides the pixels after that.
            crop: True for a centre crop, or the share of the side that it keeps. False for the whole image.
            bgr: Whether it takes its channels in BGR order.
            scale: 255 if it takes pixels from 0 to 255.
            outputs: What it gives, as in `create`.
        """
        request = NewVersion(
            further=True,
            trained_on="none",
            model=model,
            weights=weights,
            size=size,
            mean=mean,
            std=std,
            crop=crop,
            bgr=bgr,
            scale=scale,
            outputs=outputs,
        )
        self._add(request)

    def forget_model(self, name: str) -> None:
        """Delete a further model's version. The files that it was added from are not touched.

        Args:
            name: One of `status()["further_models"]`.
        """
        self._workspace.forget_model(name)
