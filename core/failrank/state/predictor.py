"""Loading a version of a project's model, or saying why it cannot be had.

`module` is always the model itself, for as long as the process that passed it in memory has it.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError
from failrank.inference.image_sets import ImageFiles
from failrank.inference.indexing import sample_images
from failrank.records import Progress, no_progress
from failrank.state.derived import version_probs
from failrank.state.model_spec import load_classifier
from failrank.store.folder import ProjectFolder

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier

_PROBABILITY_TOLERANCE = 0.01
_FEATURES = {
    "dropout": "Dropout selectors",
    "coverage": "Coverage selectors",
    "surprise": "Surprise selectors",
    "features": "Its own features as context",
    "finetune": "Fine-tuning",
    "last_layer": "Retraining the last layer",
    "scratch": "Training from scratch",
    "gradients": "DeepXplore and attacks",
    "radius": "Certifying",
    "export": "Export of retrained weights",
}


def runs_model(folder: ProjectFolder, module: object) -> bool:
    model = folder.settings.model
    return model is not None and (model.loadable or module is not None)


def no_model(folder: ProjectFolder, module: object) -> str | None:
    model, root = folder.settings.model, folder.image_root()
    if model is None:
        return "needs the model, and this project has only its probabilities"
    if not runs_model(folder, module):
        return "needs the model, which was passed in memory; give it as file.py:factory"
    for location in (model.location, model.weights):
        if location and not (file := location.find(folder.path)).exists():
            return f"needs the model, and {file} is gone"
    return None if root is not None and root.is_dir() else f"needs the images, and {root} is gone"


def not_in_model(folder: ProjectFolder, feature: str) -> str | None:
    """Why the model cannot give this on-demand signal or be retrained in this mode, if it cannot."""
    model = folder.settings.model
    if model and model.kind == "onnx" and feature == "gradients":  # Format 2 did not record this one.
        feature = "finetune"
    return model.lacks.get("coverage" if feature == "activity" else feature) if model else None


def lacking_features(folder: ProjectFolder) -> dict[str, str]:
    """Each feature that the model lacks, in words, with the reason."""
    return {title: reason for feature, title in _FEATURES.items() if (reason := not_in_model(folder, feature))}


def no_training_set(folder: ProjectFolder) -> str | None:
    if (root := folder.training_root()) is None:
        return "needs the training set, and this project has none (attach --train)"
    return None if root.is_dir() else f"needs the training set, and {root} is gone"


def no_retraining(folder: ProjectFolder, mode: str, module: object) -> str | None:
    """A project of arrays has no obstacle: it trains a head."""
    if folder.settings.model is None:
        return no_model(folder, module) if mode == "scratch" else None
    if reason := not_in_model(folder, mode):
        return reason
    if (holdout := folder.holdout_root()) and not holdout.is_dir():
        return f"needs the holdout, and {holdout} is gone"
    return no_model(folder, module) or (no_training_set(folder) if mode == "scratch" or folder.settings.train else None)


def check_can_retrain(folder: ProjectFolder, mode: str, module: object) -> None:
    if reason := no_retraining(folder, mode, module):
        raise FailrankError(
            f"{'training from scratch' if mode == 'scratch' else 'retraining'} {reason}", path=folder.path
        )


def pool_root(folder: ProjectFolder) -> Path:
    if (root := folder.image_root()) is None:
        raise FailrankError("was made from arrays alone and has no images", path=folder.path)
    return root


def load_version(folder: ProjectFolder, number: int, module: object, progress: Progress) -> "Classifier":
    if folder.settings.model is None or no_model(folder, module):
        raise FailrankError(f"this {no_model(folder, module)}", path=folder.path)
    progress("Loading the model", 0, 0)
    classifier = load_classifier(folder.settings.model, folder.path, module)
    classifier.probe(sample_images(pool_root(folder), folder.names)[:2])
    if number == 0:
        _check_unchanged(folder, classifier, progress)
        return classifier
    from failrank.models.classifier import copy_of
    from failrank.models.weights import load_weights

    classifier = copy_of(classifier) if module is not None else classifier
    load_weights(classifier.module, folder.versions.weights(number))
    return classifier


def _check_unchanged(folder: ProjectFolder, classifier: "Classifier", progress: Progress) -> None:
    rows, images = next(ImageFiles(pool_root(folder), folder.names, classifier).batches("", no_progress))
    # The stored ones may be from half precision, whose error stays within the tolerance. Two such errors might not.
    now, then = classifier.predict(images, mixed=False)[0], version_probs(folder, 0, progress)[rows]
    if now.shape != then.shape or np.median(np.abs(np.sqrt(now) - np.sqrt(then)).max(axis=1)) > _PROBABILITY_TOLERANCE:
        raise FailrankError(
            f"no longer gives this project's predictions; put the model back as it was, "
            f"or delete {folder.cache.folder} to follow the change",
            path=classifier.name,
        )
