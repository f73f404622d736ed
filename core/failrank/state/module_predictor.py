"""The versions that a classifier of images is behind, and the checks that it is still the same one."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError
from failrank.inference.image_sets import ImageFiles
from failrank.inference.indexing import sample_images
from failrank.obstacles import Ability, Lack, Obstacle
from failrank.records import Floats, Ints, Progress, no_progress
from failrank.state.added_models import order_by_name
from failrank.state.class_probs import MERGED_OUTPUTS, has_sums
from failrank.state.in_sync import unpredicted
from failrank.state.labeled_sets import origin_obstacle
from failrank.state.measuring import ModelRun
from failrank.state.model_files import (
    FOLLOWED_CHANGE,
    MODEL_FILES,
    changed_files,
    mark_as_changed,
    stamp_files,
    witness_gaps,
)
from failrank.state.model_spec import load_classifier
from failrank.state.predictor import Predictor
from failrank.state.version_offers import offer_for
from failrank.store.folder import ProjectFolder
from failrank.store.settings import ModelSettings
from failrank.store.version_register import FileStamp
from failrank.training.plan import MODES

if TYPE_CHECKING:
    from torch.nn import Module

    from failrank.models.classifier import Classifier


_PROBABILITY_TOLERANCE = 0.01
_SAMPLE_SIZE = 32


class ModulePredictor(Predictor):
    """The user's classifier, with its own weights or with those of a round."""

    def __init__(
        self, folder: ProjectFolder, version: int, settings: ModelSettings, module: "Module | None" = None
    ) -> None:
        super().__init__(folder, version, module)
        self.settings = settings

    @property
    def model(self) -> ModelSettings:
        return self.settings

    @property
    def has_module(self) -> bool:
        return self.settings.loadable or self._module is not None

    def lack(self, ability: Ability) -> Obstacle | None:
        if ability == "activity":
            ability = "coverage"
        elif ability == "gradients" and self.settings.kind == "onnx":  # Format 2 did not record this one.
            ability = "finetune"
        detail = self.settings.lacks.get(ability)
        if ability == "mutation" and not detail:  # Up to format 4, only dropout looked for layers.
            detail = self.settings.lacks.get("dropout")
        if ability == "radius" and not detail and has_sums(self.output_codes):
            return MERGED_OUTPUTS
        return Obstacle(Lack.UNSUPPORTED, detail=detail) if detail else None

    def obstacle(self, ability: Ability) -> Obstacle | None:
        if ability == "score" and (self.is_original or (self.is_root and self.own_on_disk() is not None)):
            return None
        if ability == "gradients":
            return self._obstacle_to_running() or self.lack(ability)
        if ability in MODES:
            return self.lack(ability) or self._obstacle_to_training(from_scratch=ability == "scratch")
        return self.lack(ability) or self._obstacle_to_running()

    def load_own(self, progress: Progress) -> "Classifier":
        if self._obstacle_to_running():
            return super().load_own(progress)
        progress("Loading the model", 0, 0)
        classifier = self._load_root(progress)
        folder = self.folder
        if self.is_root:
            return classifier
        from failrank.models.classifier import copy_of
        from failrank.models.weights import load_version

        classifier = classifier if self._given_module is None else copy_of(classifier)
        load_version(classifier, folder.versions.weights(self.version), len(self.output_codes))
        return classifier

    @property
    def _given_module(self) -> "Module | None":
        return self._module if self.root.is_original else None

    def _load_root(self, progress: Progress) -> "Classifier":
        changed = changed_files(self.folder)
        stamps = None if changed == [] else stamp_files(self.settings, self.folder.path)
        classifier = self._probed()
        # A retrained version brings its own weights, but not its own code.
        if self.is_original or (self._module is None and (changed is None or any(map(self._holds_code, changed)))):
            self._check_sample(classifier, stamps, progress)
        return classifier

    def _probed(self) -> "Classifier":
        folder = self.folder
        classifier = load_classifier(self.settings, folder.path, self._given_module)
        classifier.probe(sample_images(folder.pool_root(), folder.names, folder.settings.pixel_ranges)[:2])
        return classifier

    def score(self, names: Sequence[str], embeddings: Callable[[], Floats], progress: Progress) -> Floats:
        classifier = self.load_own(progress)
        files = ImageFiles(self.folder.pool_root(), names, classifier, self.folder.settings.pixel_ranges)
        return ModelRun(classifier, files, None, progress).probabilities()

    def _obstacle_to_running(self) -> Obstacle | None:
        if not self.has_module:
            return Obstacle(Lack.MODEL_IN_MEMORY)
        if file := self.settings.missing_file(self.folder.path):
            return Obstacle(Lack.MODEL_GONE, file)
        root = self.folder.image_root()
        return None if root is not None and root.is_dir() else Obstacle(Lack.IMAGES_GONE, root)

    def _obstacle_to_training(self, from_scratch: bool) -> Obstacle | None:
        settings = self.folder.settings
        holdout = origin_obstacle(self.folder, "holdout") if settings.holdout else None
        train = origin_obstacle(self.folder, "train") if settings.train or from_scratch else None
        return holdout or self._obstacle_to_running() or train

    def _holds_code(self, file: Path) -> bool:
        is_model = self.settings.location is not None and file == self.settings.location.find(self.folder.path)
        return is_model or file.suffix in (".py", ".json")

    def confirm_unchanged(self, progress: Progress) -> None:
        """Put changed files on record if they give every prediction as it is stored. A sample cannot show that."""
        stamps = stamp_files(self.settings, self.folder.path)
        classifier = self.load_own(progress)
        if changed_files(self.folder):
            gaps = self._gaps(classifier, self._scored_rows(), "Checking the changed model", progress)
            if all(batch.max() <= _PROBABILITY_TOLERANCE for batch in gaps):
                MODEL_FILES.put(self.folder, stamps)

    def _check_sample(self, classifier: "Classifier", stamps: list[FileStamp] | None, progress: Progress) -> None:
        """`classifier` has the original's weights. `stamps` are its files', unless they are those on record."""
        folder = self.folder
        if not len(gaps := self._sample_gaps(classifier, progress)):
            return
        changed = changed_files(folder)
        # With the model's files as they were, a few gaps more likely come from images that were overwritten.
        if (gaps.max() if changed else np.median(gaps)) > _PROBABILITY_TOLERANCE:
            if not changed:
                mark_as_changed(folder, stamp_files(self.settings, folder.path))
            step = offer_for(folder, 0).command if self.settings.loadable else "add_version(module)"
            raise FailrankError(
                "has changed, and no longer gives this project's predictions; put the model back as it was, "
                f"or take the change in as a new version: {step}",
                path=classifier.name,
            )
        if changed is None and stamps is not None and gaps.max() <= _PROBABILITY_TOLERANCE:
            MODEL_FILES.put(folder, stamps)

    def _sample_gaps(self, classifier: "Classifier", progress: Progress) -> Floats:
        if not len(rows := self._scored_rows()):
            return self._witness_gaps(classifier)
        # A folder's first files are often all of one class.
        rows = rows[np.argsort(self.root.own_probabilities(progress).argmax(axis=1)[rows], kind="stable")]
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, _SAMPLE_SIZE).astype(int))]
        return np.concatenate(list(self._gaps(classifier, rows, "", no_progress)))

    def _witness_gaps(self, classifier: "Classifier") -> Floats:
        """A version whose predictions went with the cache is known by its first few."""
        folder = self.folder
        rows = np.flatnonzero(folder.usable()[: len(self.settings.witness)])
        if not len(rows) or FOLLOWED_CHANGE in folder.settings.notes:
            return np.empty(0)
        files = ImageFiles(
            folder.pool_root(), [folder.names[row] for row in rows], classifier, folder.settings.pixel_ranges
        )
        gaps = (
            witness_gaps(self.settings, rows[places], classifier.predict(images, mixed=False)[0])
            for places, images in files.batches("", no_progress)
        )
        return np.concatenate(list(gaps))

    def _scored_rows(self) -> Ints:
        return np.flatnonzero(~self.folder.removed & ~unpredicted(self.folder, self.root.version))

    def _gaps(self, classifier: "Classifier", rows: Ints, stage: str, progress: Progress) -> Iterator[Floats]:
        """How far each image's probabilities are from the stored ones, a batch at a time."""
        folder = self.folder
        stored = self.root.own_probabilities(progress)
        files = ImageFiles(
            folder.pool_root(), [folder.names[row] for row in rows], classifier, folder.settings.pixel_ranges
        )
        for places, images in files.batches(stage, progress):
            # The stored ones may be from half precision, whose error stays within the tolerance. Two might not.
            now = classifier.predict(images, mixed=False)[0]
            then = stored[rows[places]]
            yield np.abs(np.sqrt(now) - np.sqrt(then)).max(axis=1) if now.shape == then.shape else np.ones(1)


class AddedModelPredictor(ModulePredictor):
    """A classifier that was added later, with the weights that its version keeps or with those of a round."""

    def _load_root(self, progress: Progress) -> "Classifier":
        from failrank.models.weights import load_weights

        versions = self.folder.versions
        root = self.root.version
        classifier = self._probed()
        if (added := versions.added(root)) and added.files is None:
            order_by_name(classifier, self.folder.class_list.first_names)
        elif added and not added.copies:
            load_weights(classifier.module, versions.weights(root))
        is_scored = self.root.own_on_disk() is not None
        if is_scored and np.median(self._sample_gaps(classifier, progress)) > _PROBABILITY_TOLERANCE:
            raise FailrankError(
                f"has changed, and no longer gives the predictions of version {root}; put it back as it was, "
                f"or take the change in as a new version: {offer_for(self.folder, root).command}",
                path=classifier.name,
            )
        return classifier
