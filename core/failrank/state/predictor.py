"""A version of a project's model: where its probabilities come from, and what it cannot do."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError
from failrank.inference.image_sets import ImageFiles
from failrank.inference.indexing import sample_images
from failrank.neighbors import unit_length
from failrank.obstacles import Ability, Lack, Obstacle
from failrank.records import WITH_LABEL, Floats, Ints, Mask, Progress, no_progress
from failrank.state.derived import context_embeddings, original_probs
from failrank.state.in_sync import check_all_there, unpredicted
from failrank.state.labeled_sets import origin_obstacle
from failrank.state.measuring import ModelRun
from failrank.state.model_files import MODEL_FILES, FileStamp, changed_files, mark_as_changed, stamp_files
from failrank.state.model_spec import load_classifier
from failrank.store.folder import ProjectFolder
from failrank.store.settings import ModelSettings
from failrank.training.plan import MODES

if TYPE_CHECKING:
    from torch.nn import Module

    from failrank.models.classifier import Classifier


_PROBABILITY_TOLERANCE = 0.01
_SAMPLE_SIZE = 32


def predictor_of(folder: ProjectFolder, version: int | None = None, module: "Module | None" = None) -> "Predictor":
    """By default it is the version in use. `module` is the original model, if this process was given it in memory."""
    number = folder.versions.current() if version is None else version
    if folder.settings.model:
        return ModulePredictor(folder, number, folder.settings.model, module)
    return HeadPredictor(folder, number) if number else SavedPredictor(folder, number)


class Predictor(ABC):
    """Making one costs nothing, and only loading and scoring import torch."""

    def __init__(self, folder: ProjectFolder, version: int) -> None:
        self.folder = folder
        self.version = version

    def of_version(self, version: int) -> "Predictor":
        return predictor_of(self.folder, version)

    def in_folder(self, folder: ProjectFolder) -> "Predictor":
        """The same version, in the project as it was read anew."""
        return predictor_of(folder, self.version)

    @property
    def name(self) -> str:
        return f"version {self.version}"

    @property
    def key(self) -> str:
        """It names this predictor in the cache, and differs for a later one of the same name."""
        return hashlib.sha256(ascii((self.name, self._stamp)).encode()).hexdigest()[:8]

    @property
    def is_original(self) -> bool:
        return self.version == 0

    @property
    def has_model(self) -> bool:
        """Whether a classifier of images is behind it, even one that cannot be loaded now."""
        return False

    @property
    def has_module(self) -> bool:
        """Whether this process has that classifier, or knows how to load it."""
        return False

    @property
    def scores_new_images(self) -> bool:
        """False for a head on embeddings that the project has replaced. It has only its stored predictions."""
        return True

    @property
    def is_outgrown(self) -> bool:
        """Whether it lacks predictions for some of the pool, and cannot compute them."""
        return not self.scores_new_images and self.on_disk() is None

    def check_scores_new_images(self) -> None:
        if not self.scores_new_images:
            raise FailrankError(
                f"{self.name} is a head on the project's earlier embeddings, so it cannot score new images; "
                "use a new one (`failrank retrain --promote`) or the original (`failrank promote PROJECT 0`)",
                path=self.folder.path,
            )

    def lack(self, ability: Ability) -> Obstacle | None:
        """What the model was found to lack when it was first tried. No file or setting can mend that."""
        return None

    def obstacle(self, ability: Ability) -> Obstacle | None:
        """Why it cannot do this now, if it cannot. Without a model, a round trains a head."""
        return None if ability in ("score", "finetune", "last_layer") else Obstacle(Lack.NO_MODEL)

    def load(self, progress: Progress) -> "Classifier":
        raise FailrankError(f"this {self.obstacle('run')}", path=self.folder.path)

    def stored(self) -> Floats | None:
        """The pool's probabilities, if they can be had without computing and each item has its own."""
        probs = self.on_disk()
        return None if unpredicted(self.folder, self.version).any() else probs

    def on_disk(self) -> Floats | None:
        """As `stored`, even if the rows of `unpredicted` items only hold a place."""
        return (self.folder.versions.arrays(self.version) if self.version else self.folder.home_of("probs")).get(
            "probs"
        )

    def probabilities(self, progress: Progress) -> Floats:
        """Those that the project ranks by. A retrained version has them from its first promotion on."""
        if (stored := self.on_disk()) is not None:
            return stored
        if not self.version:
            return original_probs(self.folder, progress)
        arrays = self.folder.versions.arrays(self.version)
        if (scored := arrays.leading_rows("probs")) is not None:  # It was scored for a smaller pool.
            arrays.put("probs", np.concatenate([scored, self._score_from(len(scored), progress)]))
        return self.folder.versions.array(self.version, "probs")

    def score_pool(self, progress: Progress) -> Floats:
        """Probabilities for every row: the stored ones, or else computed now."""
        if self.is_original or self.on_disk() is not None:
            return self.probabilities(progress)
        return self._score_from(0, progress)

    def _score_from(self, start: int, progress: Progress) -> Floats:
        """For the rows from `start` on. A removed image holds only a place, and the sync that returns it scores it."""
        folder = self.folder
        rows = np.arange(start, len(folder.names))
        probs = np.full((len(rows), len(folder.classes)), 1 / len(folder.classes), dtype=np.float32)
        if self.has_model:
            rows = rows[~folder.removed[rows]]
            check_all_there(folder, rows, progress)
        if len(rows):
            names = [folder.names[row] for row in rows]
            probs[rows - start] = self.score(names, lambda: context_embeddings(folder, progress)[rows], progress)
        return probs

    @abstractmethod
    def score(self, names: Sequence[str], embeddings: Callable[[], Floats], progress: Progress) -> Floats:
        """Compute probabilities for these images of the pool's folder. `embeddings` gives theirs, if it is called."""

    def learned(self) -> Mask:
        """The items whose labels this version, or one that it descends from, was trained on."""
        learned = np.zeros(len(self.folder.names), dtype=bool)
        version = self.version
        while version:
            learned |= self.folder.versions.array(version, "use") == WITH_LABEL
            version = self.folder.versions.record(version)["parent"]
        return learned

    @property
    def _stamp(self) -> str:
        return self.folder.versions.stamp(self.version)


class SavedPredictor(Predictor):
    """The probabilities that the user gave in place of a model."""

    def score(self, names: Sequence[str], embeddings: Callable[[], Floats], progress: Progress) -> Floats:
        raise FailrankError(f"scoring new images {Obstacle(Lack.NO_MODEL)}", path=self.folder.path)


class HeadPredictor(Predictor):
    """A linear head on the embeddings, which is what a round trains in a project without a model."""

    @property
    def scores_new_images(self) -> bool:
        return self.folder.versions.context_key(self.version) == self.folder.settings.context_key

    def on_disk(self) -> Floats | None:
        return None if self.folder.versions.is_outgrown(self.version) else super().on_disk()

    def score(self, names: Sequence[str], embeddings: Callable[[], Floats], progress: Progress) -> Floats:
        self.check_scores_new_images()
        import torch

        from failrank.models.weights import load_weights

        inputs = torch.from_numpy(unit_length(embeddings()))
        head = torch.nn.Linear(inputs.shape[1], len(self.folder.classes)).requires_grad_(False)
        load_weights(head, self.folder.versions.weights(self.version))
        return np.asarray(head(inputs).softmax(dim=1))


class ModulePredictor(Predictor):
    """The user's classifier, with its own weights or with those of a round."""

    def __init__(
        self, folder: ProjectFolder, version: int, settings: ModelSettings, module: "Module | None" = None
    ) -> None:
        super().__init__(folder, version)
        self.settings = settings
        self._module = module

    def of_version(self, version: int) -> Predictor:
        return predictor_of(self.folder, version, self._module)

    def in_folder(self, folder: ProjectFolder) -> Predictor:
        return predictor_of(folder, self.version, self._module)

    @property
    def has_model(self) -> bool:
        return True

    @property
    def has_module(self) -> bool:
        return self.settings.loadable or self._module is not None

    def lack(self, ability: Ability) -> Obstacle | None:
        if ability == "activity":
            ability = "coverage"
        elif ability == "gradients" and self.settings.kind == "onnx":  # Format 2 did not record this one.
            ability = "finetune"
        detail = self.settings.lacks.get(ability)
        return Obstacle(Lack.UNSUPPORTED, detail=detail) if detail else None

    def obstacle(self, ability: Ability) -> Obstacle | None:
        if ability == "score" and self.is_original:
            return None
        if ability == "gradients":
            return self._obstacle_to_running() or self.lack(ability)
        if ability in MODES:
            return self.lack(ability) or self._obstacle_to_training(from_scratch=ability == "scratch")
        return self.lack(ability) or self._obstacle_to_running()

    def load(self, progress: Progress) -> "Classifier":
        if self._obstacle_to_running():
            return super().load(progress)
        progress("Loading the model", 0, 0)
        folder = self.folder
        changed = changed_files(folder)
        stamps = None if changed == [] else stamp_files(self.settings, folder.path)
        classifier = load_classifier(self.settings, folder.path, self._module)
        classifier.probe(sample_images(folder.pool_root(), folder.names, folder.settings.pixel_ranges)[:2])
        # A retrained version brings its own weights, but not its own code.
        if self.is_original or (self._module is None and (changed is None or any(map(self._holds_code, changed)))):
            self._check_sample(classifier, stamps, progress)
        if self.is_original:
            return classifier
        from failrank.models.classifier import copy_of
        from failrank.models.weights import load_weights

        classifier = classifier if self._module is None else copy_of(classifier)
        load_weights(classifier.module, folder.versions.weights(self.version))
        return classifier

    def score(self, names: Sequence[str], embeddings: Callable[[], Floats], progress: Progress) -> Floats:
        classifier = self.load(progress)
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
        classifier = self.load(progress)
        if changed_files(self.folder):
            gaps = self._gaps(classifier, self._scored_rows(), "Checking the changed model", progress)
            if all(batch.max() <= _PROBABILITY_TOLERANCE for batch in gaps):
                MODEL_FILES.put(self.folder, stamps)

    def _check_sample(self, classifier: "Classifier", stamps: list[FileStamp] | None, progress: Progress) -> None:
        """`classifier` has the original's weights. `stamps` are its files', unless they are those on record."""
        folder = self.folder
        rows = self._scored_rows()
        if not len(rows):
            return
        # A folder's first files are often all of one class.
        rows = rows[np.argsort(original_probs(folder, progress).argmax(axis=1)[rows], kind="stable")]
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, _SAMPLE_SIZE).astype(int))]
        gaps = np.concatenate(list(self._gaps(classifier, rows, "", no_progress)))
        changed = changed_files(folder)
        # With the model's files as they were, a few gaps more likely come from images that were overwritten.
        if (gaps.max() if changed else np.median(gaps)) > _PROBABILITY_TOLERANCE:
            if not changed:
                mark_as_changed(folder, stamp_files(self.settings, folder.path))
            raise FailrankError(
                "has changed, and no longer gives this project's predictions; put the model back as it was, "
                f"or delete {folder.cache.folder} to follow the change",
                path=classifier.name,
            )
        if changed is None and stamps is not None and gaps.max() <= _PROBABILITY_TOLERANCE:
            MODEL_FILES.put(folder, stamps)

    def _scored_rows(self) -> Ints:
        return np.flatnonzero(~self.folder.removed & ~unpredicted(self.folder, 0))

    def _gaps(self, classifier: "Classifier", rows: Ints, stage: str, progress: Progress) -> Iterator[Floats]:
        """How far each image's probabilities are from the stored ones, a batch at a time."""
        folder = self.folder
        stored = original_probs(folder, progress)
        files = ImageFiles(
            folder.pool_root(), [folder.names[row] for row in rows], classifier, folder.settings.pixel_ranges
        )
        for places, images in files.batches(stage, progress):
            # The stored ones may be from half precision, whose error stays within the tolerance. Two might not.
            now = classifier.predict(images, mixed=False)[0]
            then = stored[rows[places]]
            yield np.abs(np.sqrt(now) - np.sqrt(then)).max(axis=1) if now.shape == then.shape else np.ones(1)
