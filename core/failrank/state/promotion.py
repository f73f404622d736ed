"""Choosing the model version that the project ranks by. Labels are never touched."""

import numpy as np

from failrank.errors import FailrankError
from failrank.inference.image_sets import ImageFiles
from failrank.neighbors import unit_length
from failrank.records import WITH_LABEL, Floats, Ints, Mask, Progress
from failrank.state.derived import context_embeddings, get_ready_to_rank, version_probs
from failrank.state.in_sync import check_in_sync
from failrank.state.measuring import ModelRun
from failrank.state.predictor import load_version, pool_root
from failrank.store.folder import ProjectFolder


def is_scored(folder: ProjectFolder, number: int) -> bool:
    return number == 0 or folder.versions.arrays(number).get("probs") is not None


def promote(folder: ProjectFolder, number: int, progress: Progress, module: object = None) -> None:
    versions = folder.versions
    _score(folder, versions.check(number), progress, module)
    get_ready_to_rank(folder, progress, int(number))
    if (promoted := versions.promotions())[-1] != number:
        versions.set_promotions([*promoted, int(number)])


def version_to_roll_back_to(folder: ProjectFolder) -> int | None:
    earlier = _earlier_promotions(folder)
    return earlier[-1] if earlier else None


def roll_back(folder: ProjectFolder) -> int:
    """Return to the version that was in use before this one, and give its number."""
    if not (earlier := _earlier_promotions(folder)):
        raise FailrankError("has no promotion to roll back", path=folder.path)
    folder.versions.set_promotions(earlier)
    return earlier[-1]


def unmemorised(probs: Floats, earlier: Floats, use: Ints) -> Floats:
    """An image that a model was trained on keeps the prediction that it had before.

    A learned answer would teach the ranker that the model never fails, and hide the failures that were found.
    """
    return np.where((use == WITH_LABEL)[:, None], earlier, probs).astype(np.float32)


def learned_by(folder: ProjectFolder, version: int) -> Mask:
    """The items whose labels this version, or one that it descends from, was trained on."""
    learned = np.zeros(len(folder.names), dtype=bool)
    while version:
        learned |= folder.versions.array(version, "use") == WITH_LABEL
        version = folder.versions.record(version)["parent"]
    return learned


def _earlier_promotions(folder: ProjectFolder) -> list[int]:
    return [number for number in folder.versions.promotions()[:-1] if is_scored(folder, number)]


def _score(folder: ProjectFolder, number: int, progress: Progress, module: object) -> None:
    if is_scored(folder, number):
        return
    versions = folder.versions
    parent, use = versions.record(number)["parent"], versions.array(number, "use")
    if folder.settings.model:
        check_in_sync(folder, progress)
        classifier = load_version(folder, number, module, progress)
        files = ImageFiles(pool_root(folder), folder.names, classifier)
        probs = ModelRun(classifier, files, None, progress).probabilities()
    else:
        probs = head_probs(folder, number, context_embeddings(folder, progress))
    earlier = version_probs(folder, parent if is_scored(folder, parent) else 0, progress)
    versions.arrays(number).put("probs", unmemorised(probs, earlier, use))


def head_probs(folder: ProjectFolder, number: int, context: Floats) -> Floats:
    import torch

    from failrank.models.weights import load_weights

    embeddings = torch.from_numpy(unit_length(context))
    head = torch.nn.Linear(embeddings.shape[1], len(folder.classes)).requires_grad_(False)
    load_weights(head, folder.versions.weights(number))
    return np.asarray(head(embeddings).softmax(dim=1))
