"""Loading a version of a project's model, or saying why it cannot be had.

`module` is always the model itself, for as long as the process that passed it in memory has it.
"""

import copy
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from failrank.errors import FailrankError, cause_of
from failrank.jobs.derived import version_probs
from failrank.jobs.image_sets import ImageFiles
from failrank.jobs.indexing import sample_images
from failrank.jobs.model_spec import load_classifier
from failrank.records import Progress, no_progress
from failrank.store.folder import ProjectFolder

if TYPE_CHECKING:
    from failrank.models.classifier import Classifier

_PROBABILITY_TOLERANCE = 0.01


def runs_model(folder: ProjectFolder, module: object) -> bool:
    model = folder.settings.model
    return model is not None and (model.loadable or module is not None)


def no_model(folder: ProjectFolder, module: object) -> str | None:
    model, root = folder.settings.model, folder.image_root()
    if model is None:
        return "needs the model, and this project has only its probabilities"
    if not runs_model(folder, module):
        return "needs the model, which was passed in memory; give it as file.py:factory"
    if model.location and not (file := model.location.find(folder.path)).exists():
        return f"needs the model, and {file} is gone"
    return None if root is not None and root.is_dir() else f"needs the images, and {root} is gone"


def no_training_set(folder: ProjectFolder) -> str | None:
    if (root := folder.training_root()) is None:
        return "needs the training set, and this project has none (attach --train)"
    return None if root.is_dir() else f"needs the training set, and {root} is gone"


def no_retraining(folder: ProjectFolder, mode: str, module: object) -> str | None:
    """A project of arrays has no obstacle: it trains a head."""
    if folder.settings.model is None:
        return no_model(folder, module) if mode == "scratch" else None
    if (holdout := folder.holdout_root()) and not holdout.is_dir():
        return f"needs the holdout, and {holdout} is gone"
    return no_model(folder, module) or (no_training_set(folder) if mode == "scratch" or folder.settings.train else None)


def check_can_retrain(folder: ProjectFolder, mode: str, module: object) -> None:
    if reason := no_retraining(folder, mode, module):
        raise FailrankError(f"{folder.path}: {'training from scratch' if mode == 'scratch' else 'retraining'} {reason}")


def pool_root(folder: ProjectFolder) -> Path:
    if (root := folder.image_root()) is None:
        raise FailrankError(f"{folder.path}: was made from arrays alone and has no images")
    return root


def load_version(folder: ProjectFolder, number: int, module: object, progress: Progress) -> "Classifier":
    if folder.settings.model is None or no_model(folder, module):
        raise FailrankError(f"{folder.path}: this {no_model(folder, module)}")
    progress("Loading the model", 0, 0)
    classifier = load_classifier(folder.settings.model, folder.path, module)
    classifier.probe(sample_images(pool_root(folder), folder.names)[:2])
    if number == 0:
        _check_unchanged(folder, classifier, progress)
        return classifier
    from failrank.models.weights import load_weights

    classifier = copy_of(classifier) if module is not None else classifier
    load_weights(classifier.module, folder.versions.weights(number))
    return classifier


def copy_of(classifier: "Classifier") -> "Classifier":
    import torch

    # Weight normalisation leaves computed tensors on its layers, which `deepcopy` refuses.
    held = (value for layer in classifier.modules() for value in vars(layer).values())
    computed = {id(value): value.detach() for value in held if isinstance(value, torch.Tensor) and not value.is_leaf}
    try:
        with torch.no_grad():  # Or TorchScript's copies would hang on the originals.
            return copy.deepcopy(classifier, computed)
    except Exception as error:
        raise FailrankError(f"{classifier.name}: cannot be copied for training: {cause_of(error)}") from error


def _check_unchanged(folder: ProjectFolder, classifier: "Classifier", progress: Progress) -> None:
    rows, images = next(ImageFiles(pool_root(folder), folder.names, classifier).batches("", no_progress))
    now, then = classifier.predict(images)[0], version_probs(folder, 0, progress)[rows]
    if now.shape != then.shape or np.median(np.abs(np.sqrt(now) - np.sqrt(then)).max(axis=1)) > _PROBABILITY_TOLERANCE:
        raise FailrankError(
            f"{classifier.name}: no longer gives this project's predictions; put the model back as it was, "
            f"or delete {folder.cache.folder} to follow the change"
        )
